package consolidation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

const budget = 3

// shrunk returns a cluster whose apps have just lost a seeded share of their pods. One pod is protected.
func shrunk(t *testing.T, seed uint64) (w *podsim.World, protected *podsim.App) {
	random := rand.New(rand.NewPCG(seed, 1))
	w = podsim.New(t, podsim.Catalog(1))
	w.AddPool("default", fmt.Sprintf("disruption: {budgets: [{nodes: %d}]}", budget), "")
	w.AddAgents()
	protected = w.Deploy("protected", 1, podsim.Spec("cpu: 100m", ""))
	protected.Template.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"}
	for range 1 + random.IntN(3) {
		w.AddServices(random, 20+random.IntN(40), 0.3)
		w.Settle()
	}
	for _, a := range w.Apps[1:] {
		a.Replicas, a.MaxUnavailable = random.IntN(a.Replicas+1), new(1+random.IntN(3))
	}
	w.Step()
	return w, protected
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
		if _, busy := w.ConsolidationInput().Busy[m.ID]; m.Joined() && (!m.Active() || busy && w.ConsolidationInput().Busy[m.ID] != consolidation.CoolingDown) {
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

func TestAShrunkClusterComesToRestAtALowerPrice(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, protected := shrunk(t, seed)
			before, home := w.HourlyPrice(), protected.Pods[0].On
			for range 30 * time.Minute / podsim.Tick {
				plan := w.Decide()
				checkPlan(t, w, plan)
				for _, move := range plan.Moves {
					w.Start(move)
				}
				w.Step()
			}
			w.Consolidating = true
			w.Settle()
			if w.HourlyPrice() > before || w.Moves > 0 && w.HourlyPrice() == before || len(w.Pending()) > 0 || protected.Pods[0].On != home {
				t.Errorf("%d moves took $%s to $%s, with %d pods pending and %d evictions of the protected one", w.Moves, before, w.HourlyPrice(), len(w.Pending()), protected.Evictions)
			}

			moves, looks := w.Moves, w.Looks
			w.Run(3 * time.Hour)
			if w.Moves > moves || w.Looks > looks+3 {
				t.Errorf("at rest, three hours took %d moves and %d looks", w.Moves-moves, w.Looks-looks)
			}
			for _, a := range w.Apps {
				a.Replicas = 0
			}
			w.Settle()
			if len(w.Machines)+len(w.Cluster.Nodes()) > 0 {
				t.Errorf("with no pods, %d machines are left", len(w.Machines))
			}
		})
	}
}

func TestARollReplacesEveryMachine(t *testing.T) {
	for seed := range uint64(6) {
		w, protected := shrunk(t, seed)
		protected.Replicas = 0
		for _, m := range w.Machines {
			m.Drift = state.Drift{Reason: "AMIDrift", Since: w.Now}
		}
		w.Consolidating = true
		w.Settle()
		if slices.ContainsFunc(w.Machines, func(m *podsim.Machine) bool { return m.Drifted() }) || len(w.Pending()) > 0 {
			t.Errorf("seed %d: %d pods are pending, and the machines stay for %+v", seed, len(w.Pending()), w.Decide().Blocked)
		}
	}
}
