package scheduling

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// shape is what interchangeable pods have in common.
type shape struct {
	key, namespace string
	// labels leaves out replicaLabels.
	labels labels.Set
	// annotations and owners are those of the last pod, which the next can usually share.
	annotations map[string]string
	owners      []metav1.OwnerReference
	// spec holds only the fields that scheduling reads.
	spec     corev1.PodSpec
	requests resources.Vector
	// extended holds the requests that a Vector has no place for, such as hugepages.
	extended     resources.Extended
	nodeAffinity nodeaffinity.RequiredNodeAffinity
	antiAffinity []term
	// daemonSet is set for a DaemonSet's pods.
	daemonSet types.NamespacedName
	// buffer is set for the placeholders of a CapacityBuffer, to its key.
	buffer string
	// workload leads the key.
	workload   string
	controller controller
	// size is what requests was worked out from. successor is set if the controller's next pod would request more.
	size      *corev1.PodSpec
	successor *shape

	// pods counts the cluster's pods, and bound those on each Node. newest is when the last was created.
	pods   int
	bound  map[string]boundCount
	newest time.Time
	// predecessors counts the shapes whose successor it is.
	predecessors int
}

// boundCount counts a shape's pods on one Node. all includes the other two.
type boundCount struct{ all, terminating, nominated int }

func (n boundCount) withTerminating() int    { return n.all }
func (n boundCount) withoutTerminating() int { return n.all - n.terminating }
func (n boundCount) withoutNominated() int   { return n.all - n.nominated }

// replicaLabels tell the replicas of one workload apart.
var replicaLabels = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, "batch.kubernetes.io/job-completion-index"}

// draftShape returns a shape with its key and what that is made from. compile finishes it.
func draftShape(p *corev1.Pod) *shape {
	s := &shape{namespace: p.Namespace, labels: maps.Clone(p.Labels), workload: workloadName(p), controller: controllerOf(p)}
	maps.DeleteFunc(s.labels, func(key, _ string) bool { return slices.Contains(replicaLabels, key) })
	s.spec = corev1.PodSpec{
		NodeSelector: p.Spec.NodeSelector, Affinity: p.Spec.Affinity, Tolerations: p.Spec.Tolerations,
		TopologySpreadConstraints: p.Spec.TopologySpreadConstraints, Volumes: schedulingVolumes(p.Spec.Volumes),
		SchedulerName: p.Spec.SchedulerName, ResourceClaims: p.Spec.ResourceClaims, SchedulingGroup: p.Spec.SchedulingGroup,
		Containers: []corev1.Container{{Ports: hostPorts(&p.Spec)}},
	}
	if owner := ownerOf(p); owner.Kind == "DaemonSet" {
		s.daemonSet = types.NamespacedName{Namespace: p.Namespace, Name: owner.Name}
		if a := p.Spec.Affinity; a != nil { // its node affinity names its Node, which would make each pod a shape
			s.spec.Affinity = &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
		}
	}
	s.setRequests(requestsOf(p))
	return s
}

func requestsOf(p *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{UseStatusResources: true})
}

// resized returns a draft of the shape with other requests.
func (s *shape) resized(size *corev1.PodSpec, requests corev1.ResourceList) *shape {
	draft := &shape{namespace: s.namespace, labels: s.labels, spec: s.spec, daemonSet: s.daemonSet, workload: s.workload, controller: s.controller, size: size}
	draft.spec.Containers = []corev1.Container{{Ports: s.ports()}}
	draft.setRequests(requests)
	return draft
}

// setRequests also sets the key.
func (s *shape) setRequests(requests corev1.ResourceList) {
	s.requests, s.extended = amountsOf(requests)
	s.requests[resources.Pods] = 1

	// Amounts are hashed as numbers, since a quantity has several spellings.
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{s.namespace, s.workload, s.daemonSet.Name, s.labels, s.requests, s.extended, &s.spec}) // these always encode
	s.key = fmt.Sprintf("%.50s-%x", s.workload, hash.Sum(nil)[:6])
	s.spec.Containers[0].Resources.Requests = requests
}

func (s *shape) compile() *shape {
	s.nodeAffinity = nodeaffinity.NewRequiredNodeAffinity(s.spec.NodeSelector, s.spec.Affinity)
	s.antiAffinity = s.termsOf(s.affinity().PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	s.bound = map[string]boundCount{}
	return s
}

// affinity returns the shape's affinity with none of its three parts nil.
func (s *shape) affinity() corev1.Affinity {
	a := cmp.Or(s.spec.Affinity, &corev1.Affinity{})
	return corev1.Affinity{
		NodeAffinity: cmp.Or(a.NodeAffinity, &corev1.NodeAffinity{}), PodAffinity: cmp.Or(a.PodAffinity, &corev1.PodAffinity{}),
		PodAntiAffinity: cmp.Or(a.PodAntiAffinity, &corev1.PodAntiAffinity{}),
	}
}

func (s *shape) ports() []corev1.ContainerPort { return s.spec.Containers[0].Ports }

// workloadName names the pod's Deployment or other owner, or else the pod.
func workloadName(p *corev1.Pod) string {
	name := cmp.Or(ownerOf(p).Name, p.Name)
	return strings.TrimSuffix(name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

// amountsOf splits a list into the resources that a Vector has a place for, and the others.
func amountsOf(list corev1.ResourceList) (known resources.Vector, extended resources.Extended) {
	for name, quantity := range list {
		switch n, ok := resources.Named(string(name)); {
		case quantity.Sign() <= 0:
		case ok && n == resources.CPU:
			known[n] = int64(min(quantity.AsApproximateFloat64(), maxAmount/1000)*1000 + 0.5)
		case ok && n < resources.Nodes:
			known[n] = boundedValue(quantity)
		default:
			extended = extended.Plus(resources.Extended{string(name): boundedValue(quantity)})
		}
	}
	return known, extended
}

func boundedValue(quantity resource.Quantity) int64 {
	if quantity.CmpInt64(maxAmount) < 0 {
		return quantity.Value()
	}
	return maxAmount
}

// maxAmount is more than any machine has, and small enough to add up without overflow.
const maxAmount = 1 << 50

// hostPorts lists the ports that a pod holds while it runs, with their defaults filled in.
func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if p.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{HostPort: p.HostPort, HostIP: cmp.Or(p.HostIP, anyAddress), Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP)})
			}
		}
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

const anyAddress = "0.0.0.0"

// holdsPort reports whether the shape has a port that clashes with p.
func (s *shape) holdsPort(p corev1.ContainerPort) bool {
	return slices.ContainsFunc(s.ports(), func(own corev1.ContainerPort) bool {
		return own.HostPort == p.HostPort && own.Protocol == p.Protocol && (own.HostIP == p.HostIP || own.HostIP == anyAddress || p.HostIP == anyAddress)
	})
}
