package registration

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

var (
	closed = corev1.Taint{Key: api.TaintUnbound, Effect: corev1.TaintEffectNoSchedule}
	// ownCordon says that a Node's cordon is ours, and stands in for closed.
	ownCordon = corev1.Taint{Key: api.TaintUnbound, Effect: corev1.TaintEffectPreferNoSchedule}
)

// IsClosed reports whether we keep kube-scheduler off a Node.
func IsClosed(n *corev1.Node) bool { return hasTaint(n, api.TaintUnbound) }

// AdmitDaemonSets closes a Node with a cordon instead of our taint, since every DaemonSet tolerates a cordon.
// Otherwise a device plugin would never start, and other pods would take a DaemonSet's room when the Node opens.
func AdmitDaemonSets(n *corev1.Node) {
	if IsClosed(n) && !n.Spec.Unschedulable && !slices.Contains(n.Spec.Taints, ownCordon) {
		removeTaint(n, api.TaintUnbound)
		n.Spec.Taints = append(n.Spec.Taints, ownCordon)
		n.Spec.Unschedulable = true
	}
}

// Open leaves a Node to kube-scheduler. A cordon that somebody else set stays.
func Open(n *corev1.Node) {
	if slices.Contains(n.Spec.Taints, ownCordon) {
		n.Spec.Unschedulable = false
	}
	removeTaint(n, api.TaintUnbound)
}

// ForPlanning returns a Node as decisions should see it: closed by our taint where it has our cordon,
// and without the cordon's taint, which Kubernetes removes only a moment after the cordon.
func ForPlanning(n *corev1.Node) *corev1.Node {
	ours := slices.Contains(n.Spec.Taints, ownCordon)
	if !ours && (n.Spec.Unschedulable || !hasTaint(n, corev1.TaintNodeUnschedulable)) {
		return n
	}
	n = n.DeepCopy()
	n.Spec.Unschedulable = false
	removeTaint(n, corev1.TaintNodeUnschedulable)
	if ours {
		n.Spec.Taints = append(n.Spec.Taints, closed)
	}
	return n
}

func hasTaint(n *corev1.Node, key string) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func removeTaint(n *corev1.Node, key string) {
	n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func addTaints(n *corev1.Node, taints ...api.Taint) {
	for _, t := range taints {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		present := slices.ContainsFunc(n.Spec.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		if !present && t.Key != taintUnregistered {
			n.Spec.Taints = append(n.Spec.Taints, taint)
		}
	}
}
