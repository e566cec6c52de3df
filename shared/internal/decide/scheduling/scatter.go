package scheduling

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// scatter places the pods that are yet to be evicted on the open Nodes. It is kube-scheduler that will place their successors, in any
// order and each on the emptiest Node. So this takes the worst order, the smallest first: a plan that needs a tight fit would strand a pod.
func (r *run) scatter(workloads []*workload) {
	bound := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return w.done() || w.pods[len(w.pods)-1].Spec.NodeName == "" })
	slices.SortStableFunc(bound, func(x, y *workload) int { return largerFirst(y, x) })
	untilStuck(bound, func(w *workload) {
		hosts := slices.DeleteFunc(r.roomFor(w.rules()), func(h *host) bool { return !h.isOpen() })
		if len(hosts) == 0 {
			return
		}
		if why := r.whySchedulerMayPart(w.required); why.Code != "" {
			r.giveUp(w, why)
		}
		t := r.topologyOf(w.rules())
		for !w.done() {
			var emptiest *host
			for _, h := range hosts {
				if (emptiest == nil || h.emptiness() > emptiest.emptiness()) && r.refuses(h, w.pods[0], t) == "" {
					emptiest = h
				}
			}
			if emptiest == nil {
				return
			}
			r.put(emptiest, w, t)
		}
	})
}

// emptiness is kube-scheduler's LeastAllocated score of a host that has a Node.
func (h *host) emptiness() float64 {
	share := func(n resources.Name) float64 { return float64(h.free[n]) / float64(max(h.node.allocatable[n], 1)) }
	return share(resources.CPU) + share(resources.Memory)
}
