package audit

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// findSuccessors finds the pods that would come back larger after an eviction, as one does that was shrunk in place.
// A Deployment's template stands in for its ReplicaSet's. Those are not read, since the old ones can be half of a dump.
func (a *auditor) findSuccessors() {
	a.successorRequests = map[types.NamespacedName]resources.Vector{}
	known := map[types.NamespacedName]bool{}
	for _, n := range a.cluster.Nodes() {
		for _, p := range n.Pods() {
			if name, template := replicaSetOf(p), a.templates[scheduling.DeploymentName(p.Pod)]; template != nil && !known[name] {
				known[name] = true
				a.cluster.Set(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Spec: appsv1.ReplicaSetSpec{Template: *template}})
			}
		}
		for _, successor := range n.ReschedulablePods() {
			if requests := successor.Requests(); requests != a.cluster.Pod(successor.Namespace, successor.Name).Requests() {
				a.successorRequests[nameOf(successor)] = requests
			}
		}
	}
	a.templates = nil
}

func replicaSetOf(p *scheduling.Pod) types.NamespacedName {
	name, _ := scheduling.ReplicaSetOf(p.Pod)
	return types.NamespacedName{Namespace: p.Namespace, Name: name}
}

// atSuccessorsSize returns a pod as a simulation has it. That is from the start, so its Node's spare room is understated.
func (a *auditor) atSuccessorsSize(p *scheduling.Pod) *corev1.Pod {
	requests, grows := a.successorRequests[nameOf(p)]
	if !grows {
		return p.Pod
	}
	container := p.Spec.Containers[0] // its only one
	grown := corev1.ResourceList{}
	maps.Copy(grown, container.Resources.Requests)
	grown[corev1.ResourceCPU] = *resource.NewMilliQuantity(requests[resources.CPU], resource.DecimalSI)
	grown[corev1.ResourceMemory] = *resource.NewQuantity(requests[resources.Memory], resource.BinarySI)
	container.Resources.Requests = grown
	pod := *p.Pod
	pod.Spec.Containers = []corev1.Container{container}
	return &pod
}
