package scheduling

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Node is a Node without its images and heartbeats. It follows the cluster's changes, and must not be changed otherwise.
type Node struct {
	*corev1.Node

	// unschedulable is set while we keep kube-scheduler off the Node.
	unschedulable bool
	allocatable   resources.Vector
	extended      resources.Extended
	residents     *residents
	// joiningTaints are those that it last had before it was initialized, or when it was first seen.
	joiningTaints []corev1.Taint
	// daemonSets belong on the Node, whether or not their pods are there.
	daemonSets []*daemonSet
}

// residents is the pods that are bound or nominated to one Node.
type residents struct {
	pods      map[types.NamespacedName]*Pod
	requests  resources.Vector
	daemons   map[types.NamespacedName]int
	nominated int
	lastEvent time.Time
	// orphaned is set once their Node has been deleted.
	orphaned bool
	// sorted caches pods, oldest first.
	sorted []*Pod
}

// Pods returns the pods that are bound to the Node and have not finished, oldest first.
func (n *Node) Pods() []*Pod {
	return slices.DeleteFunc(n.residents.all(), func(p *Pod) bool { return p.Spec.NodeName == "" })
}

// HasNominatedPods reports whether kube-scheduler is about to bind a pod to the Node.
func (n *Node) HasNominatedPods() bool { return n.residents.nominated > 0 }

// all returns a new list, oldest first.
func (r *residents) all() []*Pod {
	if r.sorted == nil {
		r.sorted = slices.SortedFunc(maps.Values(r.pods), olderFirst)
	}
	return slices.Clone(r.sorted)
}

// Allocatable returns what the Node has for pods.
func (n *Node) Allocatable() resources.Vector { return n.allocatable }

// Requests returns what the Node's pods take of it, with those that are nominated to it.
func (n *Node) Requests() resources.Vector { return n.residents.requests }

// Condition returns one of the Node's conditions, or the zero value.
func (n *Node) Condition(kind corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return n.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// InstanceID returns the last part of the Node's provider ID.
func (n *Node) InstanceID() string {
	return n.Spec.ProviderID[strings.LastIndex(n.Spec.ProviderID, "/")+1:]
}

func (r *residents) add(p *Pod) {
	r.pods[nameOf(p)], r.sorted = p, nil
	r.requests = r.requests.Plus(p.shape.requests)
	switch {
	case p.IsDaemon():
		r.daemons[p.shape.daemonSet]++
	case p.nomination() != "":
		r.nominated++
	default:
		r.noteEvent(lastEvent(p.Pod))
	}
}

func (r *residents) remove(p *Pod) {
	delete(r.pods, nameOf(p))
	r.sorted = nil
	r.requests = r.requests.Minus(p.shape.requests)
	if p.IsDaemon() {
		r.daemons[p.shape.daemonSet]--
	} else if p.nomination() != "" {
		r.nominated--
	}
}

func (r *residents) noteEvent(at time.Time) {
	if at.After(r.lastEvent) {
		r.lastEvent = at
	}
}

func (c *Cluster) residentsOf(nodeName string) *residents {
	if c.residents[nodeName] == nil {
		c.residents[nodeName] = &residents{pods: map[types.NamespacedName]*Pod{}, daemons: map[types.NamespacedName]int{}}
	}
	return c.residents[nodeName]
}

func (c *Cluster) dropIfUnused(nodeName string) {
	if c.nodes[nodeName] == nil && len(c.residents[nodeName].pods) == 0 {
		delete(c.residents, nodeName)
	}
}

func (c *Cluster) setNode(full *corev1.Node) (changed bool) {
	n := c.nodes[full.Name]
	if n == nil {
		n = &Node{Node: &corev1.Node{}, residents: c.residentsOf(full.Name)}
		c.nodes[full.Name] = n
		c.sortedNodes = slices.Insert(c.sortedNodes, c.positionOf(full.Name), n)
	}
	c.forgetInstance(n)
	was := *n.Node
	was.ResourceVersion = full.ResourceVersion
	n.Node = trimNode(full)
	if id := n.InstanceID(); id != "" {
		c.byInstance[id] = n
	}
	if reflect.DeepEqual(&was, n.Node) {
		return false
	}
	n.allocatable, n.extended = amountsOf(n.Status.Allocatable)
	n.unschedulable = slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == api.TaintUnbound || t.Key == api.TaintOutdated })
	if was.Name == "" || n.Labels[LabelInitialized] == "" {
		n.joiningTaints = n.Spec.Taints
	}
	n.residents.orphaned = false
	c.matchDaemonSets(n)
	return true
}

func (c *Cluster) deleteNode(name string) {
	n := c.nodes[name]
	if n == nil {
		return
	}
	i := c.positionOf(name)
	c.sortedNodes = slices.Delete(c.sortedNodes, i, i+1)
	delete(c.nodes, name)
	c.forgetInstance(n)
	n.residents.orphaned = true
	c.dropIfUnused(name)
}

// Orphans returns the reschedulable pods of Nodes that have been deleted. Kubernetes replaces them only about a minute later.
func (c *Cluster) Orphans() (pods []*Pod) {
	for _, r := range c.residents {
		if r.orphaned {
			pods = slices.AppendSeq(pods, maps.Values(r.pods))
		}
	}
	slices.SortFunc(pods, olderFirst)
	return successorsOf(pods)
}

func (c *Cluster) forgetInstance(n *Node) {
	if c.byInstance[n.InstanceID()] == n {
		delete(c.byInstance, n.InstanceID())
	}
}

func (c *Cluster) positionOf(name string) int {
	i, _ := slices.BinarySearchFunc(c.sortedNodes, name, func(n *Node, name string) int { return cmp.Compare(n.Name, name) })
	return i
}

func trimNode(full *corev1.Node) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: full.ObjectMeta, Spec: full.Spec,
		Status: corev1.NodeStatus{Capacity: full.Status.Capacity, Allocatable: full.Status.Allocatable, Conditions: slices.Clone(full.Status.Conditions)},
	}
	n.ManagedFields = nil
	for i := range n.Status.Conditions {
		n.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
	}
	return n
}
