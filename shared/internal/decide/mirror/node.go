package mirror

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Attach registers a Node, and makes a NodeClaim its owner.
func Attach(n *corev1.Node, o *karpenter.NodeClaim, c *state.NodeClaim, deployment string) {
	registration.Register(n, c, deployment)
	useKarpentersFinalizer(n)
	if o.DeletionTimestamp == nil {
		DetachNode(n)
		n.OwnerReferences = append(n.OwnerReferences, karpenter.NodeClaims.Owner(o))
	}
}

// useKarpentersFinalizer swaps it for ours, which nothing would remove if we never came back.
func useKarpentersFinalizer(n *corev1.Node) {
	if n.DeletionTimestamp == nil {
		n.Finalizers = with(n.Finalizers, karpenter.Finalizer)
	}
	if slices.Contains(n.Finalizers, karpenter.Finalizer) {
		n.Finalizers = without(n.Finalizers, registration.Finalizer)
	}
}

// DetachNode keeps Kubernetes from deleting a Node along with its NodeClaim.
func DetachNode(n *corev1.Node) {
	n.OwnerReferences = slices.DeleteFunc(n.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == string(api.KindNodeClaim) })
}

// HandBackNode takes our marks off a Node. Karpenter itself removes the taint that the two share.
func HandBackNode(n *corev1.Node) {
	delete(n.Labels, api.LabelDeployment)
	useKarpentersFinalizer(n)
	n.Finalizers = without(n.Finalizers, registration.Finalizer)
	registration.Open(n)
	drain.UncordonOutdated(n)
}
