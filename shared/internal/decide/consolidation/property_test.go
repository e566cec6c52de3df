package consolidation_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const budget = 3

// shrunk returns a cluster whose apps have just lost a seeded share of their pods.
func shrunk(t *testing.T, seed uint64) *podsim.World {
	random := rand.New(rand.NewPCG(seed, 1))
	w := podsim.New(t, podsim.Catalog(1))
	w.AddPool("default", fmt.Sprintf("disruption: {budgets: [{nodes: %d}]}", budget), "")
	w.Add(podsim.Agents()...)
	for wave := range 1 + random.IntN(3) {
		w.Add(podsim.Services(random, fmt.Sprint("wave", wave), 20+random.IntN(40), 0.3, fixture.Zones)...)
		w.Populate()
		w.Advance(20 * time.Minute)
	}
	for _, a := range w.Apps {
		w.Shrink(a, random.IntN(a.Replicas+1))
		w.SetBudget(a, 1+random.IntN(3))
	}
	return w
}

// checkPlan holds a plan to what is promised of any.
func checkPlan(t *testing.T, w *podsim.World, plan consolidation.Plan) {
	mentions, leaving, active := map[string]int{}, 0, 0
	for _, move := range plan.Moves {
		for _, id := range move.Claims {
			mentions[id]++
			leaving++
		}
		most := int64(0)
		for _, d := range move.Replacements {
			most += int64(*d.MaxPrice) * int64(d.Count)
		}
		if move.Reason == consolidation.Underutilized && (most*10 > int64(move.Before)*9 || int64(move.After) > most) {
			t.Errorf("a move from $%s to $%s may cost up to %d", move.Before, move.After, most)
		}
	}
	for _, b := range plan.Blocked {
		mentions[b.Claim]++
		if b.Reason.Code == "" || b.Reason.Message == "" {
			t.Errorf("%s stays for no reason", b.Claim)
		}
	}
	for _, m := range w.Machines {
		if _, busy := w.ConsolidationInput().Busy[m.ID]; busy {
			leaving++
		}
		if m.Active() {
			active++
		}
		if m.Active() && mentions[m.ID] != 1 {
			t.Errorf("%s is in the plan %d times", m.ID, mentions[m.ID])
		}
	}
	if len(plan.Moves) > 0 && leaving > budget || len(mentions) != active || !plan.NextLook.After(w.Now) {
		t.Errorf("%d machines would be leaving; the plan names %d of %d, and the next look is at %s", leaving, len(mentions), active, plan.NextLook)
	}
}

// Package podbench carries such moves out, with the controllers.
func TestPlansForAShrunkClusterKeepToTheBudgetAndSave(t *testing.T) {
	moves := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := shrunk(t, seed)
			for range 3 {
				plan := w.Decide()
				checkPlan(t, w, plan)
				for _, move := range plan.Moves {
					w.Start(move)
					moves++
				}
				w.Advance(10 * time.Minute)
			}
		})
	}
	if moves == 0 {
		t.Error("no seed had a move")
	}
}
