package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Lacks returns, by shape, how many planned pods are not bound to the Node.
func (n *Node) Lacks(plannedPods map[string]int) map[string]int {
	lacking := maps.Clone(plannedPods)
	for shape, count := range n.Shapes() {
		if lacking[shape] > count {
			lacking[shape] -= count
		} else {
			delete(lacking, shape)
		}
	}
	return lacking
}

// Shapes counts the Node's pods by shape, but for those that are terminating.
func (n *Node) Shapes() map[string]int {
	counts := map[string]int{}
	for _, p := range n.residents.pods {
		if p.DeletionTimestamp == nil {
			counts[p.Shape]++
		}
	}
	return counts
}

// TaintKeepsDaemonSetOff reports whether a DaemonSet that belongs on the Node does not tolerate our taint.
func (n *Node) TaintKeepsDaemonSetOff() bool {
	ours := []corev1.Taint{{Key: api.TaintUnbound, Effect: corev1.TaintEffectNoSchedule}}
	return slices.ContainsFunc(n.daemonSets, func(d *daemonSet) bool { return untolerated(d.template, ours, false) != nil })
}

// CanBind reports whether Bindable can check a pod. Any other is left to its scheduler.
func (c *Cluster) CanBind(p *Pod) bool {
	r := c.requiredRules(p.shape)
	return r.unchecked() == "" && !r.volumes.needScheduler && r.volumes.problem.Code == ""
}

// IsToleratedBy reports whether a pod tolerates every taint that the Node has now, but ours.
func (n *Node) IsToleratedBy(p *Pod) bool {
	return untolerated(p.shape, hostOf(n).taints, false) == nil
}

// HasOnlyUnbound reports whether a shape has pods, and none of them has a Node.
func (c *Cluster) HasOnlyUnbound(shapeKey string) bool {
	s := c.shapes.byKey[shapeKey]
	return s != nil && s.pods > 0 && len(s.bound) == 0
}

// HasPodAbove reports whether the Node has a pod of a higher priority than another, besides those that come with every Node.
func (n *Node) HasPodAbove(p *Pod) bool {
	return slices.ContainsFunc(n.residents.all(), func(resident *Pod) bool { return resident.Reschedulable() && resident.priority() > p.priority() })
}
