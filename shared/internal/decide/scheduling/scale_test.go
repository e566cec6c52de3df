//go:build unix

package scheduling_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// manyTypes has about as many as EC2 sells.
const manyTypes = 70

// addApps adds different Deployments, of which a quarter spread over zones and a quarter keep their pods on separate Nodes.
func addApps(w *podsim.World, apps, replicas int) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range apps {
		name := fmt.Sprint("app-", i)
		rule := []string{"", "", podsim.Spread(name, podsim.Zone), podsim.Affinity("podAntiAffinity", name, podsim.Hostname)}[i%4]
		w.Deploy(name, replicas, podsim.Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", 50*(1+random.IntN(16)), 128*(1+random.IntN(12))), rule))
	}
}

func BenchmarkPodsThatWaitOnAQuota(b *testing.B) {
	for _, quota := range []string{"monthlySpend: 0", "limits: {cpu: 64}"} {
		b.Run(quota, func(b *testing.B) {
			w := podsim.New(b, podsim.Catalog(manyTypes))
			for i := range 16 {
				w.AddPool(fmt.Sprint("pool-", i), "", "")
			}
			w.RecordSpend(w.AddQuota("all", quota), w.Now, nil)
			addApps(w, 1000, 1)
			if plan := w.Schedule(); len(plan.Unplaced) < 800 || plan.Unplaced[0].Reason.Code != provisioning.LimitReached {
				b.Fatalf("%d pods wait", len(plan.Unplaced))
			}
			measure.CPU(b, func() { scheduling.Schedule(w.Planner, w.Txn, w.SchedulingInput()) })
		})
	}
}

func BenchmarkThirtyThousandPodsFromNoNodes(b *testing.B) {
	w := podsim.New(b, podsim.Catalog(manyTypes))
	w.AddPool("default", "", "requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['8', '16']}]")
	w.Add(podsim.Agents()...)
	addApps(w, 3000, 10)
	var plan scheduling.Plan
	b.Run("plan", func(b *testing.B) {
		measure.CPU(b, func() { plan = w.Schedule() })
		batches := plan.Batches(anyDemand)
		var price int64
		for _, batch := range batches {
			for i, m := range w.Launch(batch.Demand, "") {
				if price += m.Size[resources.HourlyPrice]; batch.Shares != nil {
					m.Workloads = batch.Shares[i]
				}
			}
		}
		var planned int64
		for i, d := range plan.Demands {
			planned += int64(plan.Offerings[i].List) * int64(d.Count)
		}
		b.ReportMetric(float64(len(w.Machines)), "machines")
		b.ReportMetric(float64(len(batches)), "fleets")
		b.ReportMetric(100*float64(price-planned)/float64(planned), "%-dearer")
	})
	w.JoinAll()
	b.Run("plan while they join", func(b *testing.B) { measure.CPU(b, func() { w.Schedule() }) })
	b.Run("bind", func(b *testing.B) {
		measure.CPU(b, func() {
			binder := scheduling.NewBinder(w.Cluster, w.SchedulingInput().Machines)
			for again := true; again; {
				again = false
				for _, m := range w.Machines {
					for _, p := range binder.Bindable(w.Cluster.NodeOf(m.ID), m.Workloads) {
						bound := *p.Pod
						bound.Spec.NodeName, again = m.ID, true
						w.Cluster.Set(&bound)
					}
				}
			}
		})
		b.ReportMetric(float64(len(w.Cluster.Pending())), "left-pending")
	})
}
