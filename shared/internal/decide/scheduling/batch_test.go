package scheduling_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func anyDemand(provisioning.Demand) bool { return true }

func TestBatchesLaunchThePlanAtItsPriceInFewerCalls(t *testing.T) {
	for seed, limits := range []string{"", "", "limits: {cpu: 300}"} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := podsim.New(t, podsim.Catalog(3))
			w.AddPool("default", limits, "requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['4', '8']}]")
			w.Add(podsim.Services(rand.New(rand.NewPCG(uint64(seed), 0)), "app", 800, 0.3, fixture.Zones)...)
			plan := w.Schedule()
			var planned, paid int64
			for i, d := range plan.Demands {
				planned += int64(plan.Offerings[i].List) * int64(d.Count)
			}
			batches := plan.Batches(anyDemand)
			for _, batch := range batches {
				for i, m := range w.Launch(batch.Demand, "") {
					if paid += m.Size[resources.HourlyPrice]; batch.Shares != nil {
						m.Workloads = maps.Clone(batch.Shares[i])
					}
				}
			}
			if len(batches) >= len(plan.Demands) || len(w.Machines) != plan.Machines() || paid > planned {
				t.Errorf("%d calls for %d demands launch %d of %d machines for %d, planned at %d", len(batches), len(plan.Demands), len(w.Machines), plan.Machines(), paid, planned)
			}
			w.JoinAll()
			after := w.Schedule()
			for _, where := range after.Placed {
				if where.Misfit {
					t.Fatalf("pod %s does not fit on %s", where.Pod.Name, where.Machine)
				}
			}
			if len(after.Placed) < len(plan.Placed) {
				t.Errorf("the machines hold %d pods, and the plan had %d", len(after.Placed), len(plan.Placed))
			}
		})
	}
}
