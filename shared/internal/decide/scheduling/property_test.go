package scheduling_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// awkward returns a world whose pods can all be placed, but have every kind of rule.
func awkward(t *testing.T, seed uint64) *podsim.World {
	w := podsim.New(t, podsim.Catalog(1))
	w.AddPool("default", "", "")
	w.AddPool("limited", "weight: 5, limits: {cpu: 16}", "")
	w.AddPool("tainted", "weight: 9", "taints: [{key: team, effect: NoSchedule}]")
	w.Add(podsim.Awkward(rand.New(rand.NewPCG(seed, 1)), fixture.Zones)...)
	return w
}

// Package podbench runs such pods through the controllers, and judges where they end up.
func TestAPlanPlacesEveryPodAndIsLaunchedAsPlanned(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := awkward(t, seed)
			plan := w.Schedule()
			if again := w.Schedule(); describe(again) != describe(plan) {
				t.Errorf("the same input gives %s, and then %s", describe(plan), describe(again))
			}
			w.LaunchPlanned()
			var price int64
			for _, m := range w.Machines {
				price += m.Size[resources.HourlyPrice]
			}
			if more := describe(w.Schedule()); more != "" || len(w.Machines) != plan.Machines() || price != plan.HourlyPrice() {
				t.Errorf("planned %s, launched %d for %d, and then planned %q", describe(plan), len(w.Machines), price, more)
			}
			if cpu := w.UsageOf("limited").Used[resources.CPU]; cpu > 16_000 {
				t.Errorf("the limited pool has %d millicores", cpu)
			}
		})
	}
}

func TestServicesCostLittleMoreThanTheBound(t *testing.T) {
	for seed := range uint64(5) {
		w := podsim.New(t, podsim.Catalog(2))
		w.AddPool("default", "", "")
		w.Add(podsim.Agents()...)
		w.Add(podsim.Services(rand.New(rand.NewPCG(seed, 3)), "app", 300, 0.3, fixture.Zones)...)
		plan := w.Schedule()
		if price, bound := float64(plan.HourlyPrice())/1e6, w.Bound("default", podsim.Requests(w.Apps)); len(plan.Unplaced) > 0 || price < bound || price > 1.1*bound {
			t.Errorf("seed %d: $%.3f with %d pods left out, against a bound of $%.3f", seed, price, len(plan.Unplaced), bound)
		}
	}
}

func TestAnEstimateIsNoHigherThanThePlan(t *testing.T) {
	for seed := range uint64(10) {
		w := awkward(t, seed)
		w.Populate()
		s, nodes := scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput()), w.Cluster.Nodes()
		options := scheduling.Options{NoSpareRoom: true, Quick: true}
		for n := 1; n <= len(nodes); n *= 2 {
			plan, estimate := s.Without(nodes[:n], options), s.Estimate(nodes[:n], options)
			if len(plan.Unplaced) == 0 && (estimate > plan.HourlyPrice() || estimate <= 0) {
				t.Errorf("seed %d: %d Nodes are estimated at %d, and planned at %d", seed, n, estimate, plan.HourlyPrice())
			}
		}
	}
}
