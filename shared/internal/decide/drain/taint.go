package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
)

// disrupted is Karpenter's taint, which some workloads tolerate in order to stay to the end.
var disrupted = corev1.Taint{Key: scheduling.TaintDisrupted, Effect: corev1.TaintEffectNoSchedule}

// IsTainted reports whether Taint has been applied to a Node.
func IsTainted(n *corev1.Node) bool { return slices.Contains(n.Spec.Taints, disrupted) }

// IsTolerated reports whether a pod tolerates the taint. Evicting it is of no use, as its successor could come straight back.
func IsTolerated(p *corev1.Pod) bool {
	return corev1helpers.TolerationsTolerateTaint(klog.Logger{}, p.Spec.Tolerations, &disrupted, true)
}

// Taint keeps new pods off a Node that may be drained.
func Taint(n *corev1.Node) {
	if !IsTainted(n) {
		n.Spec.Taints = append(n.Spec.Taints, disrupted)
	}
}

// Untaint undoes Taint.
func Untaint(n *corev1.Node) {
	n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t == disrupted })
}

// Cordon closes a Node for good, and takes it out of load balancers.
func Cordon(n *corev1.Node) {
	UncordonOutdated(n)
	n.Spec.Unschedulable = true
	metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelNodeExcludeBalancers, "fleetwright")
}

// NeedsTaint reports whether a cordoned Node should have the taint too, which keeps its DaemonSets' evicted pods from coming back.
// It must not while a DaemonSet lacks its pod there and ordinary pods are running, as they may for days.
func NeedsTaint(cluster *scheduling.Cluster, n *scheduling.Node) bool {
	return len(scheduling.MissingDaemonSets(cluster, n)) == 0 || !slices.ContainsFunc(n.Pods(), func(p *scheduling.Pod) bool {
		return waveOf(p.Pod) == 0 && !p.IsMirror() && !IsTolerated(p.Pod)
	})
}

// outdated says that a Node's cordon is ours. Unlike a taint of our own, a cordon keeps no DaemonSet off.
var outdated = corev1.Taint{Key: api.TaintOutdated, Effect: corev1.TaintEffectPreferNoSchedule}

// IsCordonedAsOutdated reports whether CordonOutdated has been applied to a Node.
func IsCordonedAsOutdated(n *corev1.Node) bool { return slices.Contains(n.Spec.Taints, outdated) }

// CordonOutdated cordons a Node that will be replaced, unless somebody else has.
func CordonOutdated(n *corev1.Node) {
	if !n.Spec.Unschedulable && !IsCordonedAsOutdated(n) {
		n.Spec.Taints, n.Spec.Unschedulable = append(n.Spec.Taints, outdated), true
	}
}

// UncordonOutdated undoes CordonOutdated.
func UncordonOutdated(n *corev1.Node) {
	if IsCordonedAsOutdated(n) {
		n.Spec.Taints, n.Spec.Unschedulable = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t == outdated }), false
	}
}

// ForPlanning returns a Node as decisions should see it. One that is set aside shows only our mark, so that they can tell what it would hold.
func ForPlanning(n *corev1.Node) *corev1.Node {
	if IsCordonedAsOutdated(n) {
		n = n.DeepCopy()
		n.Spec.Unschedulable = false
	}
	return registration.ForPlanning(n)
}
