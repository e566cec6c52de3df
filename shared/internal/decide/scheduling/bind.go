package scheduling

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Bindable returns the unbound pods to bind now to an initialized Node, in order: what it still lacks of its share, as far as
// each pod passes the filters there. It ignores our own taint, and keeps room for the DaemonSets that are missing.
// It leaves out the pods that only kube-scheduler can check, and those with unbound volumes.
//
// others are the machines whose own shares are still to be bound. A spread counts on them to fill their domains, or
// it would refuse all but one pod to the first of several zones to arrive.
func Bindable(c *Cluster, node *Node, share map[string]int, others []Machine) []*Pod {
	others = slices.DeleteFunc(slices.Clone(others), func(m Machine) bool { return c.NodeOf(m.InstanceID) == node })
	sim := newSimulation(c, others, nil)
	target := sim.hostNamed(node.Name)
	if target == nil || node.DeletionTimestamp != nil {
		return nil
	}
	workloads := workloadsOf(c.unboundPods((*Pod).awaitsNode), c.requiredRules)
	for _, w := range workloads {
		// A pod that kube-scheduler has not tried yet may be about to get room elsewhere.
		slices.SortStableFunc(w.pods, func(x, y *Pod) int { return compareBool(y.provisionable(), x.provisionable()) })
		own := min(target.lacks(share, w.shape), len(w.pods))
		left := len(w.pods) - own
		for _, h := range sim.hosts {
			if h.machine != nil && left > 0 && h.machine.Share[w.shape.key] > 0 {
				n := min(h.lacks(h.machine.Share, w.shape), left)
				inner(sim.promised, w.shape)[h] = n
				left -= n
			}
		}
		w.pods = w.pods[:own]
	}
	workloads = slices.DeleteFunc(workloads, func(w *workload) bool { return len(w.pods) == 0 || !c.CanBind(w.pods[0]) })
	untilStuck(workloads, func(w *workload) {
		t := sim.topologyOf(w.required)
		for len(w.pods) > 0 && sim.refuses(target, w.pods[0], t) == "" {
			sim.add(target, w.take())
			t.add(target)
		}
	})
	return target.added
}

// Fits runs our filters for an unbound pod on a Node as it is now. The zero Reason is yes.
func Fits(c *Cluster, pod *Pod, node *Node) state.Reason {
	r := c.requiredRules(pod.shape)
	if why := r.unchecked(); why != "" {
		return state.Reasonf(Unsupported, "%s, so only its scheduler can tell", why)
	}
	sim := newSimulation(c, nil, nil)
	h := sim.hostNamed(node.Name)
	if h == nil {
		return state.Reasonf(DoesNotFit, "node %q does not exist", node.Name)
	}
	*h = hostOf(node) // kube-scheduler keeps no room for DaemonSets
	h.taints = node.Spec.Taints
	if why := sim.refuses(h, pod, sim.topologyOf(r)); why != "" {
		return cmp.Or(r.volumes.problem, state.Reasonf(DoesNotFit, "node %q: %s", node.Name, why))
	}
	return r.volumes.problem
}

func compareBool(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return 1
	}
	return -1
}
