package dryrun

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/workload"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// priceWorkloads launches for the workloads' pods, as though they were all pending in a cluster that has nothing else.
func (r *dryRun) priceWorkloads(set *workload.Set) {
	if set == nil {
		return
	}
	cluster, refs := clusterOf(set)
	cluster.SetObservations(r.tx.Cluster().Observed)
	plan := scheduling.Schedule(r.planner, r.tx, scheduling.Input{Cluster: cluster})
	launches, price := len(r.Launches), r.HourlyPrice
	for _, d := range plan.Demands {
		r.launchForPods(d, refs)
	}
	r.podLaunches, r.PodsHourlyPrice = len(r.Launches)-launches, r.HourlyPrice-price

	unplaced := map[string]int{}
	for _, u := range plan.Unplaced {
		unplaced[u.Pod.Shape]++
	}
	for _, u := range plan.Unplaced {
		r.podsWait(refs[u.Pod.Shape], unplaced[u.Pod.Shape], u.Reason)
		delete(unplaced, u.Pod.Shape)
	}
}

// launchForPods makes as many calls as a demand takes. refs holds each shape's object.
func (r *dryRun) launchForPods(d provisioning.Demand, refs map[string]api.Ref) {
	shapes := d.Replicas
	d.Replicas = map[string]int{}
	each := 0
	for shape, count := range shapes {
		d.Replicas[refs[shape].Name] += count
		each += count
	}
	for d.Count > 0 {
		l, why := r.planner.Next(r.tx, d)
		if l == nil {
			for _, shape := range slices.Sorted(maps.Keys(shapes)) {
				r.podsWait(refs[shape], d.Count*shapes[shape], why)
			}
			return
		}
		launched := len(r.assumeLaunched(l, ""))
		d.Count -= launched
		r.Pods += launched * each
	}
}

func (r *dryRun) podsWait(ref api.Ref, count int, why state.Reason) {
	if count > 0 {
		r.Waiting = append(r.Waiting, Wait{ref, why.Code, fmt.Sprintf("%s would stay pending: %s", plural.Count(count, "pod"), why.Message)})
	}
}
