package scheduling

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// scatter places the pods that are yet to be evicted on the open Nodes. It is kube-scheduler that will place their successors, in any
// order and each on the emptiest Node. So this takes the worst order, the smallest first: a plan that needs a tight fit would strand a pod.
// With contest, pods whose room is scarce go last, and the others take that room if they can, as kube-scheduler's other scores may have them do.
func (r *run) scatter(workloads []*workload) {
	bound := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return w.done() || w.pods[len(w.pods)-1].Spec.NodeName == "" })
	slices.SortStableFunc(bound, func(x, y *workload) int { return largerFirst(y, x) })
	var scarce scarcity
	if r.contest {
		scarce = r.scarceRoom(bound)
		choices := func(w *workload) int { return cmp.Or(len(scarce[w]), math.MaxInt) }
		slices.SortStableFunc(bound, func(x, y *workload) int { return cmp.Compare(choices(y), choices(x)) })
	}
	untilStuck(bound, func(w *workload) {
		delete(scarce, w)
		hosts := slices.DeleteFunc(r.roomFor(w.rules()), func(h *host) bool { return !h.isOpen() })
		if len(hosts) == 0 {
			return
		}
		if why := r.whySchedulerMayPart(w.required); why.Code != "" {
			r.giveUp(w, why)
		}
		t, contested := r.topologyOf(w.rules()), scarce.among(hosts)
		for !w.done() {
			h := r.emptiest(contested, w.pods[0], t)
			if h == nil {
				h = r.emptiest(hosts, w.pods[0], t)
			}
			if h == nil {
				return
			}
			r.put(h, w, t)
		}
	})
}

// emptiest returns nil if no host takes the pod.
func (r *run) emptiest(hosts []*host, p *Pod, t *topology) (emptiest *host) {
	for _, h := range hosts {
		if (emptiest == nil || h.emptiness() > emptiest.emptiness()) && r.refuses(h, p, t) == "" {
			emptiest = h
		}
	}
	return emptiest
}

// maxScarce is the most Nodes that count as few. It is unlikely that the other pods of a move fill more than that.
const maxScarce = 2

// scarcity has the only open Nodes that some workloads could go to.
type scarcity map[*workload][]*host

// hasRules reports whether more than its size may keep a shape off a Node.
func (s *Scheduler) hasRules(of *shape) bool {
	r := s.rulesOf(of)
	return len(r.nodeLabels)+len(r.terms()) > 0
}

// scarceRoom finds the workloads that have rules of their own, and few Nodes that meet them.
func (r *run) scarceRoom(workloads []*workload) scarcity {
	scarce := scarcity{}
	for _, w := range workloads {
		if !r.hasRules(w.shape) {
			continue
		}
		var hosts []*host
		t := r.topologyOf(w.rules())
		for _, h := range r.roomFor(w.rules()) {
			if len(hosts) <= maxScarce && h.isOpen() && r.refuses(h, w.pods[0], t) == "" {
				hosts = append(hosts, h)
			}
		}
		if len(hosts) > 0 && len(hosts) <= maxScarce {
			scarce[w] = hosts
		}
	}
	return scarce
}

// among returns those of some hosts that a workload depends on.
func (s scarcity) among(hosts []*host) []*host {
	if len(s) == 0 {
		return nil
	}
	needed := slices.Concat(slices.Collect(maps.Values(s))...)
	return slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !slices.Contains(needed, h) })
}

// emptiness is kube-scheduler's LeastAllocated score of a host that has a Node.
func (h *host) emptiness() float64 {
	share := func(n resources.Name) float64 { return float64(h.free[n]) / float64(max(h.node.allocatable[n], 1)) }
	return share(resources.CPU) + share(resources.Memory)
}
