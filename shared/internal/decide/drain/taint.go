package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// disrupted is Karpenter's taint, which some workloads tolerate in order to stay to the end.
var disrupted = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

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

// Cordon closes a registered Node for good, and takes it out of load balancers.
func Cordon(n *corev1.Node) {
	Taint(n)
	n.Spec.Unschedulable = true
	metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelNodeExcludeBalancers, "fleetwright")
}
