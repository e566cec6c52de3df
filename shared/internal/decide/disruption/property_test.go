package disruption_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const budget = 3

// shrunk returns a cluster whose apps have just lost a seeded fraction of their pods.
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
func checkPlan(t *testing.T, w *podsim.World, plan disruption.Plan) {
	mentions, leaving, active := map[string]int{}, 0, 0
	for _, move := range plan.Commands {
		for _, id := range move.Claims {
			mentions[id]++
			leaving++
		}
		most := int64(0)
		for _, d := range move.Demands {
			most += int64(*d.MaxPrice) * int64(d.Count)
		}
		if move.Reason == state.Underutilized && (most*10 > move.Before*9 || move.After > most) {
			t.Errorf("a move from %d to %d may cost up to %d", move.Before, move.After, most)
		}
	}
	for _, b := range plan.Blocked {
		mentions[b.Claim.ID]++
		if b.Reason.Code == "" || b.Reason.Message == "" {
			t.Errorf("%s stays for no reason", b.Claim.ID)
		}
	}
	for _, m := range w.Machines {
		if slices.ContainsFunc(w.Moves, func(move *state.Move) bool { return slices.Contains(move.Claims, m.ID) }) {
			leaving++
		}
		if m.Active() {
			active++
		}
		if m.Active() && mentions[m.ID] != 1 {
			t.Errorf("%s is in the plan %d times", m.ID, mentions[m.ID])
		}
	}
	if len(plan.Commands) > 0 && leaving > budget || len(mentions) != active || !plan.RequeueAt.After(w.Now) {
		t.Errorf("%d machines would be leaving; the plan names %d of %d, and the next evaluation is at %s", leaving, len(mentions), active, plan.RequeueAt)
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
				for _, move := range plan.Commands {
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
