package scheduling

import (
	"cmp"
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Bindable is Binder.Bindable for a single Node.
func Bindable(c *Cluster, node *Node, plannedPods map[string]int, machines []Machine) []*Pod {
	return NewBinder(c, machines).Bindable(node, plannedPods)
}

// Binder chooses the pods for one Node after another. What it has worked out holds while pods are only bound, so a Node costs
// what its planned pods do, however many others wait. It starts afresh after any other change of the cluster.
type Binder struct {
	cluster  *Cluster
	machines []Machine

	// layout is the cluster's when the rest was worked out.
	layout   uint64
	baseline *baseline
	// waiting holds the unbound pods by their shape's key, and ranked the same with the highest priority first.
	waiting map[string]*workload
	ranked  []*workload
	// holders has, by the key of a shape, the machines that have it in their planned pods.
	holders map[string][]*host
}

// NewBinder takes the machines whose shares are still to be bound. A spread counts on them to fill their domains, or
// it would refuse all but one pod to the first of several zones to arrive.
func NewBinder(c *Cluster, machines []Machine) *Binder {
	return &Binder{cluster: c, machines: machines}
}

func (b *Binder) prepare() {
	c := b.cluster
	b.layout, b.baseline = c.layout, baselineOf(c, b.machines, nil)
	b.ranked, b.waiting, b.holders = workloadsOf(c.unboundPods((*Pod).awaitsNode), c.requiredRules), map[string]*workload{}, map[string][]*host{}
	slices.SortStableFunc(b.ranked, func(x, y *workload) int { return cmp.Compare(y.priority(), x.priority()) })
	for _, w := range b.ranked {
		// A pod that kube-scheduler has not tried yet may be about to get room elsewhere.
		slices.SortStableFunc(w.pods, func(x, y *Pod) int { return compareBool(y.provisionable(), x.provisionable()) })
		b.waiting[w.shape.key] = w
	}
	for i := range b.baseline.hosts {
		if h := &b.baseline.hosts[i]; h.machine != nil {
			for key := range h.machine.Planned {
				b.holders[key] = append(b.holders[key], h)
			}
		}
	}
}

// Bindable returns the unbound pods to bind now to a Node, in order: what it still lacks of its planned pods, as far as each pod passes the
// filters there. It ignores our own taint, and keeps room for the DaemonSets that are missing. It leaves out the pods that only
// kube-scheduler can check, and those whose volumes are unbound or whose driver has not reported its attach limit there.
//
// As in kube-scheduler's queue, priority comes first: a pending pod that has no machine of its own goes before planned pods of lower priority.
func (b *Binder) Bindable(node *Node, plannedPods map[string]int) []*Pod {
	c := b.cluster
	if b.baseline == nil || b.layout != c.layout {
		b.prepare()
	}
	sim := b.baseline.simulate(b.baseline.hosts, nil)
	target := sim.hostNamed(node.Name)
	if target == nil || node.DeletionTimestamp != nil {
		return nil
	}
	listed, daemonSets := *target, node.daemonSets
	defer func() { *target = listed }()
	if m := listed.machine; m != nil && !m.Initialized {
		// A startup taint or a missing label keeps some DaemonSets off for now.
		daemonSets = c.daemonSetsFor(new(c.hostOfMachine(m, joiningLabels(node.Labels[api.LabelDeployment]))))
	}
	*target = hostOf(node)
	c.expect(target, daemonSets)
	var bindable []*Pod
	for _, band := range byPriority(b.candidatesFor(sim, target, listed.machine, plannedPods)) {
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

// stillWaiting returns a shape's unbound pods, or nil if it has none.
func (b *Binder) stillWaiting(key string) *workload {
	w := b.waiting[key]
	if w == nil {
		return nil
	}
	if w.pods = slices.DeleteFunc(w.pods, func(p *Pod) bool { return p.replaced }); w.done() {
		return nil
	}
	return w
}

// candidatesFor returns the pods that a host lacks of its planned pods, and those that outrank some of them and that no other machine is for.
func (b *Binder) candidatesFor(sim *simulation, target *host, machine *Machine, plannedPods map[string]int) (candidates []*workload) {
	lowest := int32(math.MaxInt32)
	var considered []*workload
	for key := range plannedPods {
		if w := b.stillWaiting(key); w != nil && target.lacks(plannedPods, w.shape) > 0 {
			if w = w.meantFor(machine); !w.done() {
				lowest, considered = min(lowest, w.priority()), append(considered, w)
			}
		}
	}
	for _, w := range b.ranked {
		if !w.done() && w.priority() <= lowest {
			break
		}
		if b.stillWaiting(w.shape.key) != nil && target.lacks(plannedPods, w.shape) == 0 {
			considered = append(considered, w)
		}
	}
	slices.SortFunc(considered, func(x, y *workload) int { return olderFirst(x.pods[0], y.pods[0]) })
	for _, w := range considered {
		own, left := b.promise(sim, w, target.lacks(plannedPods, w.shape))
		for ; w.priority() > lowest && left > 0 && w.pods[own].provisionable(); left-- {
			own++
		}
		if own == 0 || w.required.unchecked() != "" || w.required.volumes.problem.Code != "" {
			continue
		}
		candidates = append(candidates, &workload{shape: w.shape, required: w.required, pods: w.pods[:own]})
		for _, s := range w.required.spreads {
			for _, other := range sim.selected(s.term) {
				if theirs := b.stillWaiting(other.key); theirs != nil && other != w.shape {
					b.promise(sim, theirs, target.lacks(plannedPods, other))
				}
			}
		}
	}
	return candidates
}

// promise gives the other machines the pods of a workload that were planned for them, after those that the Node lacks. It returns how many the Node gets, and how many are left.
func (b *Binder) promise(sim *simulation, w *workload, lacking int) (own, left int) {
	own = min(lacking, len(w.pods))
	left = len(w.pods) - own
	for _, h := range b.holders[w.shape.key] {
		if h.machine != nil && left > 0 { // the Node's own host has no machine meanwhile
			n := min(h.lacks(h.machine.Planned, w.shape), left)
			inner(sim.promised, w.shape)[h] = n
			left -= n
		}
	}
	return own, left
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
