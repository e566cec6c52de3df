package scheduling

import (
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
)

// setDeployment keeps only what says how its pods may be replaced.
func (c *Cluster) setDeployment(full *appsv1.Deployment) (changed bool) {
	return put(c.deployments, nameOf(full), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name},
		Spec:       appsv1.DeploymentSpec{Replicas: full.Spec.Replicas, Strategy: full.Spec.Strategy},
	})
}

// DeploymentOf returns a pod's Deployment, with only its replicas and its strategy, or nil.
func (c *Cluster) DeploymentOf(p *corev1.Pod) *appsv1.Deployment {
	return c.deployments[DeploymentName(p)]
}

// DeploymentName names the Deployment that a pod's ReplicaSet is named after, also once the pod is released. It is zero if there is none.
func DeploymentName(p *corev1.Pod) types.NamespacedName {
	name, hash := ReplicaSetOf(p)
	if deployment, ok := strings.CutSuffix(name, "-"+hash); ok {
		return types.NamespacedName{Namespace: p.Namespace, Name: deployment}
	}
	return types.NamespacedName{}
}

// ReplicaSetOf returns the name of the ReplicaSet that owns a pod, or that it was released from, and that one's pod-template-hash.
func ReplicaSetOf(p *corev1.Pod) (name, hash string) {
	if IsReleased(p) {
		name = p.Annotations[api.AnnotationReleasedFrom]
		return name, name[strings.LastIndex(name, "-")+1:]
	}
	hash = p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	switch owner := metav1.GetControllerOfNoCopy(p); {
	case owner != nil && owner.Kind == "ReplicaSet":
		return owner.Name, hash
	case owner == nil && hash != "": // it has been given back, and is about to be adopted
		return strings.TrimSuffix(p.GenerateName, "-"), hash
	}
	return "", ""
}

// IsReleased reports whether we have taken a pod from its ReplicaSet, which has then made its successor.
func IsReleased(p *corev1.Pod) bool {
	return p.Annotations[api.AnnotationReleasedFrom] != "" && p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == ""
}

// HasExclusiveVolume reports whether a pod's successor would mount a volume that only one Node can have at a time.
func (c *Cluster) HasExclusiveVolume(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim == nil {
			return isInlineDisk(v)
		}
		claim, _ := c.claimFor(p.Namespace, v)
		return claim.singleNode || claim.singlePod
	})
}

// MayExcludeSuccessor reports whether a pod counts against its own successor on other Nodes, by anti-affinity or spread.
func (c *Cluster) MayExcludeSuccessor(p *Pod) bool {
	r := c.requiredRules(p.shape)
	excludes := func(t term) bool { return t.key != corev1.LabelHostname && c.selects(p.shape, t) }
	return slices.ContainsFunc(r.antiAffinity, excludes) || slices.ContainsFunc(r.spreads, func(s spread) bool { return excludes(s.term) })
}

// SuccessorCheck returns a test of whether a pod's successor would pass its spread and affinity on a Node while the pod still runs.
// The cluster must not change while that is in use.
func (c *Cluster) SuccessorCheck() func(p *Pod, on *Node) bool {
	present := sync.OnceValue(func() *simulation { return newSimulation(c, nil, nil) })
	return func(p *Pod, on *Node) bool {
		return present().topologyOf(c.requiredRules(p.shape)).refuses(present().hostNamed(on.Name)) == ""
	}
}
