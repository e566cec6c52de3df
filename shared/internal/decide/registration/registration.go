// Package registration decides how a machine's Node joins its cluster: what it is labelled with,
// when it is initialized, and when it is opened to kube-scheduler. It is pure.
package registration

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Finalizer keeps a Node that a user deletes until its machine has been drained and terminated.
const Finalizer = "fleetwright/termination"

// taintUnregistered is Karpenter's, which users' own boot data may still set.
const taintUnregistered = "karpenter.sh/unregistered"

// IsRegistered reports whether Register has been applied to a Node.
func IsRegistered(n *corev1.Node) bool {
	return n.Labels[scheduling.LabelRegistered] == "true" && n.Labels[api.LabelDeployment] != ""
}

// AwaitsRegistration reports whether Karpenter's taint keeps all pods off a Node.
func AwaitsRegistration(n *corev1.Node) bool { return hasTaint(n, taintUnregistered) }

// IsInitialized reports whether MarkInitialized has been applied to a Node.
func IsInitialized(n *corev1.Node) bool { return n.Labels[scheduling.LabelInitialized] == "true" }

// IsReady reports whether a Node's Ready condition is true.
func IsReady(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// IsReserved reports whether a machine's Node must be unschedulable: it keeps room for planned pods, or is on standby.
func IsReserved(c *state.NodeClaim) bool {
	return c.Joining() || c.Active() && c.Owner == state.OwnedByStandby
}

// Register gives a Node, once, what its claim says and kubelet could not. What the Node says of itself stays.
func Register(n *corev1.Node, c *state.NodeClaim, deployment string) {
	if IsRegistered(n) {
		return
	}
	labels := requirement.WithAliases(c.Labels)
	delete(labels, api.LabelStandby) // it would be wrong after an adoption
	n.Labels = merged(labels, n.Labels, map[string]string{scheduling.LabelRegistered: "true", api.LabelDeployment: deployment})
	if len(c.Annotations) > 0 {
		n.Annotations = merged(c.Annotations, n.Annotations)
	}
	if n.DeletionTimestamp == nil && !slices.Contains(n.Finalizers, Finalizer) {
		n.Finalizers = append(n.Finalizers, Finalizer)
	}
	// Boot data that was written for Karpenter has this one taint in place of the pool's. Elsewhere,
	// a startup taint that is absent has done its work, and a Node may have been running pods for months.
	if hasTaint(n, taintUnregistered) || c.Order != "" { // the boot data of a NodeClaim that was made by hand lacks its taints too
		removeTaint(n, taintUnregistered)
		addTaints(n, slices.Concat(c.Spec.Taints, c.Spec.StartupTaints)...)
	}
	if IsReserved(c) {
		addTaints(n, c.Spec.Taints...)
		addTaints(n, api.Taint{Key: api.TaintUnbound, Effect: string(corev1.TaintEffectNoSchedule)})
	}
}

// WhyNotInitialized says what keeps a registered Node from being fit for pods, or returns "". devices is what its pods request.
func WhyNotInitialized(n *corev1.Node, c *state.NodeClaim, devices []string) string {
	if !IsReady(n) {
		return "it is not Ready: check that the network plugin runs there"
	}
	for _, t := range n.Spec.Taints {
		same := func(listed api.Taint) bool { return listed.Key == t.Key && listed.Effect == string(t.Effect) }
		if slices.ContainsFunc(c.Spec.StartupTaints, same) {
			return fmt.Sprintf("it still has the startup taint %s: check the DaemonSet that removes it", t.Key)
		}
		if scheduling.IsTransient(t.Key) && !slices.ContainsFunc(c.Spec.Taints, same) {
			return fmt.Sprintf("it still has the taint %s", t.Key)
		}
	}
	for _, device := range devices {
		if amount := n.Status.Allocatable[corev1.ResourceName(device)]; amount.IsZero() {
			return fmt.Sprintf("it has no %s: check that %s", device, sourceOf(device))
		}
	}
	return ""
}

// sourceOf says what must hold for a Node to report a resource.
func sourceOf(device string) string {
	switch {
	case resources.IsHugePages(device):
		return "its boot data sets them aside before kubelet starts"
	case device == resources.PodENI.String():
		return "the VPC CNI has ENABLE_POD_ENI=true"
	}
	return "the device plugin runs there"
}

// MarkInitialized labels a registered Node.
func MarkInitialized(n *corev1.Node) { n.Labels[scheduling.LabelInitialized] = "true" }

// RemoveFinalizer lets a Node go.
func RemoveFinalizer(n *corev1.Node) {
	n.Finalizers = slices.DeleteFunc(n.Finalizers, func(f string) bool { return f == Finalizer })
}

// RemoveFinalizers lets the Node of a machine that has ended go. That of a pool from the cluster has Karpenter's finalizer in place of ours.
func RemoveFinalizers(n *corev1.Node) {
	n.Finalizers = slices.DeleteFunc(n.Finalizers, func(f string) bool { return f == Finalizer || f == karpenter.Finalizer })
}

// merged returns a new map of all the entries. Later maps win.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
