package scheduling_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// awkward returns a world whose pods can all be placed, but have every kind of rule.
func awkward(t *testing.T, seed uint64) *podsim.World {
	random := rand.New(rand.NewPCG(seed, 1))
	w := podsim.New(t, podsim.Catalog(1))
	w.AddPool("default", "", "")
	w.AddPool("limited", "weight: 5, limits: {cpu: 16}", "")
	w.AddPool("tainted", "weight: 9", "taints: [{key: team, effect: NoSchedule}]")
	w.AddAgents()
	w.AddDaemonSet("zonal", podsim.Spec("cpu: 300m", "nodeSelector: {"+zone+": b}"))
	w.Deploy("anchor", 2, podsim.Spec("cpu: 200m", ""))
	for i := range 3 + random.IntN(10) {
		name := fmt.Sprint("app-", i)
		rules := []string{
			"", podsim.Spread(name, zone), podsim.Spread(name, zone) + podsim.Affinity("podAntiAffinity", name, hostname),
			podsim.Affinity("podAntiAffinity", name, hostname), podsim.Affinity("podAntiAffinity", "anchor", hostname),
			podsim.Affinity("podAffinity", "anchor", zone), podsim.Affinity("podAffinity", name, zone),
			"nodeSelector: {" + zone + ": c}", "nodeSelector: {karpenter.k8s.aws/instance-category: r}", "tolerations: [{key: team, operator: Exists}]",
		}
		spec := podsim.Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", 50+random.IntN(2500), 50+random.IntN(6000)), rules[random.IntN(len(rules))])
		if random.IntN(12) == 0 {
			withPort(spec)
		}
		w.Deploy(name, 1+random.IntN(8), spec)
	}
	return w
}

// The world fails the test for any pod that is bound against its rules.
func TestOneRoundOfLaunchesRunsEveryPod(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := awkward(t, seed)
			plan := w.Schedule()
			if again := w.Schedule(); describe(again) != describe(plan) {
				t.Errorf("the same input gives %s, and then %s", describe(plan), describe(again))
			}
			w.Settle()
			if faults := w.Faults(); len(faults) > 0 || w.Launches != plan.Machines() || int64(w.HourlyPrice()) != plan.HourlyPrice() {
				t.Errorf("planned %s, launched %d for $%s; faults: %v", describe(plan), w.Launches, w.HourlyPrice(), faults)
			}
			if cpu := w.UsageOf("limited").Used[resources.CPU]; cpu > 16_000 {
				t.Errorf("the limited pool has %d millicores", cpu)
			}
		})
	}
}

func TestPodsThatComeInWavesAllRun(t *testing.T) {
	for seed := range uint64(20) {
		w, random := awkward(t, seed), rand.New(rand.NewPCG(seed, 2))
		for range 12 {
			w.Step()
			w.Apps[1+random.IntN(len(w.Apps)-1)].Replicas += random.IntN(4)
		}
		w.Settle()
		if pending := w.Pending(); len(pending) > 0 {
			t.Errorf("seed %d: %s is pending: %s", seed, pending[0].Name, describe(w.Schedule()))
		}
	}
}

func TestServicesCostLittleMoreThanTheBound(t *testing.T) {
	for seed := range uint64(5) {
		w := podsim.New(t, podsim.Catalog(2))
		w.AddPool("default", "", "")
		w.AddAgents()
		w.AddServices(rand.New(rand.NewPCG(seed, 3)), 300, 0.3)
		plan := w.Schedule()
		if price, bound := float64(plan.HourlyPrice())/1e6, w.Bound("default", w.Requests()); len(plan.Unplaced) > 0 || price < bound || price > 1.1*bound {
			t.Errorf("seed %d: $%.3f with %d pods left out, against a bound of $%.3f", seed, price, len(plan.Unplaced), bound)
		}
	}
}

func TestAnEstimateIsNoHigherThanThePlan(t *testing.T) {
	for seed := range uint64(10) {
		w := awkward(t, seed)
		w.Settle()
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
