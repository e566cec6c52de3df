package scheduling

import (
	"cmp"
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Bindable returns the unbound pods to bind now to a Node, in order: what it still lacks of its share, as far as each pod passes the
// filters there. It ignores our own taint, and keeps room for the DaemonSets that are missing. It leaves out the pods that only
// kube-scheduler can check, and those whose volumes are unbound or whose driver has not reported its attach limit there.
//
// As in kube-scheduler's queue, priority comes first: a pending pod that has no machine of its own goes before a share of lower priority.
//
// machines are those whose own shares are still to be bound. A spread counts on them to fill their domains, or
// it would refuse all but one pod to the first of several zones to arrive.
func Bindable(c *Cluster, node *Node, share map[string]int, machines []Machine) []*Pod {
	isOwn := func(m Machine) bool { return c.NodeOf(m.InstanceID) == node }
	sim := newSimulation(c, slices.DeleteFunc(slices.Clone(machines), isOwn), nil)
	target := sim.hostNamed(node.Name)
	if target == nil || node.DeletionTimestamp != nil {
		return nil
	}
	if i := slices.IndexFunc(machines, isOwn); i >= 0 && !machines[i].Initialized {
		// A startup taint or a missing label keeps some DaemonSets off for now.
		*target = hostOf(node)
		c.expect(target, c.daemonSetsFor(new(c.hostOfMachine(&machines[i], joiningLabels(node.Labels[api.LabelDeployment])))))
	}
	var bindable []*Pod
	for _, band := range byPriority(sim.candidatesFor(target, share)) {
		untilStuck(band, func(w *workload) {
			t, binds := sim.topologyOf(w.required), c.CanBind(w.pods[0]) && !c.AwaitsDriver(w.pods[0], node)
			for len(w.pods) > 0 && sim.refuses(target, w.pods[0], t) == "" {
				p := w.take()
				if binds {
					bindable = append(bindable, p)
					sim.add(target, p)
					t.add(target)
				} else { // its room is kept for kube-scheduler, but no affinity may count on it
					target.free = target.free.Minus(p.shape.requests)
				}
			}
		})
	}
	return bindable
}

// candidatesFor returns the pods that a host lacks of its share, and those that outrank some of them and that no other machine is for.
func (sim *simulation) candidatesFor(target *host, share map[string]int) []*workload {
	workloads := workloadsOf(sim.unboundPods((*Pod).awaitsNode), sim.requiredRules)
	lowest := int32(math.MaxInt32)
	for _, w := range workloads {
		if target.lacks(share, w.shape) > 0 {
			lowest = min(lowest, w.priority())
		}
	}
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
		for ; w.priority() > lowest && left > 0 && w.pods[own].provisionable(); left-- {
			own++
		}
		w.pods = w.pods[:own]
	}
	return slices.DeleteFunc(workloads, func(w *workload) bool {
		return w.done() || w.required.unchecked() != "" || w.required.volumes.problem.Code != ""
	})
}

// Fits runs our filters for an unbound pod on a Node as it is now. The zero Reason is yes.
func Fits(c *Cluster, pod *Pod, node *Node) state.Reason {
	r := c.requiredRules(pod.shape)
	r.affinity = slices.DeleteFunc(r.affinity, func(group []term) bool { return group[0].isSharedClaim() }) // kube-scheduler has no such rule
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
