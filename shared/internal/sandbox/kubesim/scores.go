package kubesim

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
)

// best returns the host that kube-scheduler's default scores for free room, balance and spread put first.
func (c *Cluster) best(pod *corev1.Pod, needs kubelet.Usage, fitting []*host) (best *host) {
	crowding := c.crowding(pod, len(fitting))
	least, most := math.Inf(1), 0.0
	for _, h := range fitting {
		least, most = min(least, crowding(h)), max(most, crowding(h))
	}
	top := math.Inf(-1)
	for _, h := range fitting {
		cpu, memory := h.freeAfter(needs, corev1.ResourceCPU), h.freeAfter(needs, corev1.ResourceMemory)
		leastAllocated, balanced, spread := (cpu+memory)/2, 1-math.Abs(cpu-memory)/2, (most+least-crowding(h))/most
		if score := leastAllocated + balanced + 2*spread; score > top {
			best, top = h, score
		}
	}
	return best
}

// freeAfter returns the fraction of a resource that a host would have left.
func (h *host) freeAfter(needs kubelet.Usage, name corev1.ResourceName) float64 {
	allocatable := h.Status.Allocatable[name]
	return 1 - float64(h.used.Millis[name]+needs.Millis[name])/float64(max(allocatable.MilliValue(), 1))
}

// crowding scores the soft spread that a ReplicaSet's pods get if they ask for none: a maxSkew of 3 by host, and 5 by zone.
func (c *Cluster) crowding(pod *corev1.Pod, candidates int) func(*host) float64 {
	if len(pod.Spec.TopologySpreadConstraints) > 0 || deploymentOf(pod) == "" {
		return func(*host) float64 { return 1 }
	}
	const zones = 3
	onHost, inZone := map[string]float64{}, map[string]float64{}
	for _, sibling := range c.index.pods[group{byDeployment, pod.Namespace, deploymentOf(pod)}] {
		node := find[*corev1.Node](c, "", sibling.Spec.NodeName)
		if node != nil && isActive(sibling) && metav1.GetControllerOfNoCopy(sibling).UID == metav1.GetControllerOfNoCopy(pod).UID {
			onHost[node.Name]++
			inZone[node.Labels[corev1.LabelTopologyZone]]++
		}
	}
	hostWeight, zoneWeight := math.Log(float64(candidates+2)), math.Log(zones+2)
	return func(h *host) float64 {
		return onHost[h.Name]*hostWeight + (3 - 1) + inZone[h.Labels[corev1.LabelTopologyZone]]*zoneWeight + (5 - 1)
	}
}
