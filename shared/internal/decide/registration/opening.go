package registration

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// DaemonSetWait is how long an initialized Node's planned pods wait for its DaemonSet pods. Their room is kept even after it.
	DaemonSetWait = 30 * time.Second
	// MaxUnschedulable is how long a Node that could take its planned pods stays unschedulable, whatever it waits for.
	MaxUnschedulable = 5 * time.Minute
	// surpriseWait is how long a taint that no pool names gets to go, or a local volume to come, before the machine counts as the wrong one.
	surpriseWait = 2 * time.Minute
	// agentWait is how long after its pod is ready a driver may take to register, or a provisioner to show the Node's disks.
	agentWait = 10 * time.Second
)

// Expected is the pods that joining machines may still get, one of each shape.
type Expected struct {
	cluster *scheduling.Cluster
	// pending pods have no Node. moving ones are on a Node that is to go, or has gone.
	pending, moving map[string]*scheduling.Pod
	// placeholders are those of CapacityBuffers. A Node must be fit for them, but waits for none to be bound.
	placeholders map[string]*scheduling.Pod
	// spreading is set if a pending pod's place depends on where other pods are.
	spreading bool
}

// Expect gathers the pending pods, and those of the Nodes that are to go.
func Expect(c *scheduling.Cluster, leaving []*scheduling.Node) Expected {
	e := Expected{cluster: c, pending: map[string]*scheduling.Pod{}, moving: map[string]*scheduling.Pod{}}
	for _, p := range c.Pending() {
		e.pending[p.Shape] = p
		e.spreading = e.spreading || len(p.Spec.TopologySpreadConstraints) > 0 || p.Spec.Affinity != nil && p.Spec.Affinity.PodAffinity != nil
	}
	e.placeholders = map[string]*scheduling.Pod{}
	for _, p := range c.Placeholders() {
		e.placeholders[p.Shape] = p
	}
	moving := c.Orphans()
	for _, n := range leaving {
		moving = append(moving, n.ReschedulablePods()...)
	}
	for _, p := range moving {
		e.moving[p.Shape] = p
	}
	return e
}

// Pending returns a pending pod or a placeholder of a shape, or nil.
func (e Expected) Pending(shape string) *scheduling.Pod {
	return cmp.Or(e.pending[shape], e.placeholders[shape])
}

// Devices names, in order, what planned pods request besides cpu, memory and storage.
func (e Expected) Devices(plannedPods map[string]int) (names []string) {
	for shape := range plannedPods {
		for _, p := range []*scheduling.Pod{e.Pending(shape), e.moving[shape]} {
			if p != nil {
				names = append(names, p.Devices()...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Tolerating returns a pending pod of each shape that a Node lacks of its planned pods, if it tolerates all the Node's taints but ours.
func (e Expected) Tolerating(n *scheduling.Node, plannedPods map[string]int) (pods []*scheduling.Pod) {
	for shape := range n.Lacks(plannedPods) {
		if p := e.pending[shape]; p != nil && n.IsToleratedBy(p) {
			pods = append(pods, p)
		}
	}
	return pods
}

// NeedsSchedulerToStart reports whether a Node has not started, and a pod that could run there already is one that we cannot bind.
func (e Expected) NeedsSchedulerToStart(n *scheduling.Node, c *state.NodeClaim) bool {
	return WhyNotInitialized(n.Node, c, nil) != "" &&
		slices.ContainsFunc(e.Tolerating(n, c.Workloads), func(p *scheduling.Pod) bool { return !e.cluster.CanBind(p) })
}

// AwaitsAgents reports whether an initialized Node cannot take one of its planned pods yet, but may soon: once a storage
// driver has registered, its local volumes have been made, or an agent has removed its taint. waited is for how long.
func (e Expected) AwaitsAgents(n *scheduling.Node, plannedPods map[string]int, waited time.Duration, now time.Time) bool {
	since, allReady := n.DaemonSetsReady()
	starting := !allReady || now.Sub(since) < agentWait
	for shape := range n.Lacks(plannedPods) {
		p := e.Pending(shape)
		if p == nil {
			continue
		}
		if starting && e.cluster.AwaitsDriver(p, n) || (starting || waited < surpriseWait) && (e.cluster.AwaitsLocalVolume(p, n) || n.KeepsOffByTaint(p)) {
			return true
		}
	}
	return false
}

// Arrivals says whether other machines for pending pods are still to come.
type Arrivals bool

// The arrivals.
const (
	MoreToCome Arrivals = true
	AllHere    Arrivals = false
)

// StaysUnschedulable reports whether to keep kube-scheduler off a Node that has been given all of its planned pods that can be bound now.
func (e Expected) StaysUnschedulable(n *scheduling.Node, plannedPods map[string]int, others Arrivals) bool {
	// kube-scheduler spreads only over the zones that have a Node, so it would crowd the first to open.
	stays := others == MoreToCome && e.spreading
	for shape := range n.Lacks(plannedPods) {
		pending, moving := e.pending[shape], e.moving[shape]
		if pending != nil && (!e.cluster.CanBind(pending) || e.cluster.AwaitsDriver(pending, n)) {
			return false
		}
		stays = stays || pending != nil && others == MoreToCome || moving != nil && e.cluster.CanBind(moving)
	}
	return stays
}
