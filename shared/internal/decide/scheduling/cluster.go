package scheduling

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cluster is an indexed cache of trimmed objects. It is updated one change at a time, so that a
// decision about one pod does not scan them all. It is not safe for concurrent use.
type Cluster struct {
	generation uint64
	// layout rises with each change that could alter a decision, but for pods that are bound or go.
	layout uint64

	pods, unbound map[types.NamespacedName]*Pod
	shapes        shapeIndex
	nodes         map[string]*Node
	// sortedNodes holds the nodes by name, and byInstance by the last part of their provider ID.
	sortedNodes []*Node
	byInstance  map[string]*Node
	// residents is by node name. A pod can be heard of before its Node, and can outlast it.
	residents  map[string]*residents
	daemonSets map[types.NamespacedName]*daemonSet
	namespaces map[string]labels.Set
	budgets    budgetIndex
	// templates holds the size of the pods that each ReplicaSet and StatefulSet makes.
	templates map[controller]*corev1.PodSpec
	// deployments is empty without the right to read them.
	deployments map[types.NamespacedName]*appsv1.Deployment
	observed    state.Observations
	storage
	admission
	buffers
}

// NewCluster returns an empty cluster.
func NewCluster() *Cluster {
	return &Cluster{
		pods: map[types.NamespacedName]*Pod{}, unbound: map[types.NamespacedName]*Pod{}, shapes: newShapeIndex(),
		nodes: map[string]*Node{}, byInstance: map[string]*Node{}, residents: map[string]*residents{},
		daemonSets: map[types.NamespacedName]*daemonSet{}, namespaces: map[string]labels.Set{},
		budgets: newBudgetIndex(), templates: map[controller]*corev1.PodSpec{}, storage: newStorage(), admission: newAdmission(),
		deployments: map[types.NamespacedName]*appsv1.Deployment{},
	}
}

// Generation rises with each change that could alter a decision. Heartbeats and the like leave it as it is.
func (c *Cluster) Generation() uint64 { return c.generation }

// Size counts the Nodes and the pods.
func (c *Cluster) Size() state.ClusterSize {
	return state.ClusterSize{Nodes: len(c.nodes), Pods: len(c.pods)}
}

// Set adds or updates an object, and ignores kinds that do not matter. It keeps parts of obj, which must not change afterwards.
func (c *Cluster) Set(obj runtime.Object) {
	var changed bool
	switch o := obj.(type) {
	case *corev1.Pod:
		changed = c.setPod(o)
	case *corev1.Node:
		changed = c.setNode(o)
	case *corev1.Namespace:
		changed = put(c.namespaces, o.Name, o.Labels)
	case *appsv1.DaemonSet:
		changed = c.setDaemonSet(o)
	case *appsv1.Deployment:
		changed = c.setDeployment(o)
	case *appsv1.ReplicaSet:
		changed = c.setTemplate(controller{"ReplicaSet", nameOf(o)}, o.Spec.Replicas, &o.Spec.Template)
	case *appsv1.StatefulSet:
		changed = c.setTemplate(controller{"StatefulSet", nameOf(o)}, o.Spec.Replicas, &o.Spec.Template)
	case *corev1.LimitRange:
		if changed = put(inner(c.defaultRequests, o.Namespace), o.Name, defaultRequestsOf(o)); changed {
			c.readmit()
		}
	case *nodev1.RuntimeClass:
		if changed = put(c.runtimeClasses, o.Name, runtimeClassOf(o)); changed {
			c.readmit()
		}
	case *policyv1.PodDisruptionBudget:
		changed = c.budgets.set(o)
	default:
		changed = c.setStorage(obj)
	}
	if changed {
		c.noteChange(obj)
	}
}

func (c *Cluster) noteChange(obj runtime.Object) {
	c.generation++
	if _, isPod := obj.(*corev1.Pod); !isPod {
		c.layout++
	}
}

// Delete removes an object by its name.
func (c *Cluster) Delete(obj runtime.Object) {
	c.noteChange(obj)
	switch o := obj.(type) {
	case *corev1.Pod:
		c.deletePod(o)
	case *corev1.Node:
		c.deleteNode(o.Name)
	case *corev1.Namespace:
		delete(c.namespaces, o.Name)
	case *appsv1.DaemonSet:
		delete(c.daemonSets, nameOf(o))
		c.matchDaemonSets(c.sortedNodes...)
	case *appsv1.Deployment:
		delete(c.deployments, nameOf(o))
	case *appsv1.ReplicaSet:
		c.deleteTemplate(controller{"ReplicaSet", nameOf(o)})
	case *appsv1.StatefulSet:
		c.deleteTemplate(controller{"StatefulSet", nameOf(o)})
	case *corev1.LimitRange:
		deleteInner(c.defaultRequests, o.Namespace, o.Name)
		c.readmit()
	case *nodev1.RuntimeClass:
		delete(c.runtimeClasses, o.Name)
		c.readmit()
	case *policyv1.PodDisruptionBudget:
		c.budgets.delete(nameOf(o))
	default:
		c.deleteStorage(obj)
	}
}

// Pod returns a pod, or nil. Pods that have finished are not kept.
func (c *Cluster) Pod(namespace, name string) *Pod {
	return c.pods[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Pending returns the pods that kube-scheduler has found no room for, and that a new machine could help, oldest first.
func (c *Cluster) Pending() []*Pod { return c.unboundPods((*Pod).provisionable) }

func (c *Cluster) unboundPods(keep func(*Pod) bool) []*Pod {
	var pods []*Pod
	for _, p := range c.unbound {
		if keep(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, olderFirst)
	return pods
}

// Node returns a Node by name, or nil.
func (c *Cluster) Node(name string) *Node { return c.nodes[name] }

// NodeOf returns the Node of an EC2 instance, or nil.
func (c *Cluster) NodeOf(instanceID string) *Node { return c.byInstance[instanceID] }

// Nodes returns all Nodes, by name.
func (c *Cluster) Nodes() []*Node { return slices.Clone(c.sortedNodes) }

// Attachments returns the volumes that are attached to a Node, by name.
func (c *Cluster) Attachments(nodeName string) []*storagev1.VolumeAttachment {
	return slices.SortedFunc(maps.Values(c.attachments[nodeName]), func(x, y *storagev1.VolumeAttachment) int { return cmp.Compare(x.Name, y.Name) })
}

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// selectorOf parses a selector. One that is malformed, which the API server refuses, selects nothing.
func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// put stores a value, and reports whether that is a change.
func put[K comparable, V any](m map[K]V, key K, value V) (changed bool) {
	old, existed := m[key]
	m[key] = value
	return !existed || !reflect.DeepEqual(old, value)
}

// inner returns the map at a key, making it if need be.
func inner[K, L comparable, V any](m map[K]map[L]V, key K) map[L]V {
	if m[key] == nil {
		m[key] = map[L]V{}
	}
	return m[key]
}

// deleteInner deletes from the map at a key, and then that map if it is empty.
func deleteInner[K, L comparable, V any](m map[K]map[L]V, key K, innerKey L) {
	delete(m[key], innerKey)
	if len(m[key]) == 0 {
		delete(m, key)
	}
}

// overlay returns a new map of all the entries. Later maps win.
func overlay[M ~map[K]V, K comparable, V any](layers ...M) M {
	all := M{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
