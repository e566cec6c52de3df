package scheduling

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// PlannedNode returns the Node that a machine of a preview would have, once it is ready and open. It has the claim's name.
func PlannedNode(c *state.NodeClaim) *corev1.Node {
	n := labelled(c.ID, overlay(c.Labels, map[string]string{LabelRegistered: "true", LabelInitialized: "true"}))
	n.Spec = corev1.NodeSpec{ProviderID: "aws:///" + c.Zone() + "/" + c.ID, Taints: taintsOf(c.Spec.Taints)}
	n.Status = corev1.NodeStatus{Allocatable: corev1.ResourceList{}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	for name, amount := range c.Allocatable.QuantitiesWith(c.Extended) {
		n.Status.Allocatable[corev1.ResourceName(name)] = resource.MustParse(string(amount))
	}
	return n
}
