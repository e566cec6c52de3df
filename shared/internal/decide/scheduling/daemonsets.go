package scheduling

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// daemonSet is a DaemonSet's name, and the shape of its template.
type daemonSet struct {
	name types.NamespacedName
	// source is its template, and revision the templateGeneration label of the pods that are made from that.
	source   *corev1.PodTemplateSpec
	revision string
	template *shape
	// observed caches observedShape.
	observed *shape
	// keys are the labels that decide where it runs.
	keys []string
}

const templateGeneration = "pod-template-generation"

func (c *Cluster) setDaemonSet(o *appsv1.DaemonSet) (changed bool) {
	name := nameOf(o)
	old := c.daemonSets[name]
	if o.DeletionTimestamp != nil {
		c.Delete(o)
		return old != nil
	}
	d := &daemonSet{name: name, source: &o.Spec.Template, revision: o.Annotations[appsv1.DeprecatedTemplateGeneration]}
	if old != nil && old.revision == d.revision && reflect.DeepEqual(old.source, d.source) {
		return false
	}
	c.admitDaemonSet(d)
	c.daemonSets[name] = d
	c.matchDaemonSets(c.sortedNodes...)
	return true
}

func (c *Cluster) admitDaemonSet(d *daemonSet) {
	pod := c.PodOf(d.name.Namespace, d.source)
	pod.Name = d.name.Name
	pod.Spec.Tolerations = d.source.Spec.Tolerations // its controller chooses Nodes before admission adds any
	d.template, d.observed, d.keys = draftShape(pod).compile(), nil, nil
	for _, r := range d.template.nodeRequirements(false) {
		d.keys = append(d.keys, r.Key)
	}
}

func (c *Cluster) matchDaemonSets(nodes ...*Node) {
	for _, n := range nodes {
		n.daemonSets = c.daemonSetsFor(&host{labelled: n.Node, taints: n.Spec.Taints, joined: true})
	}
}

// daemonSetsFor returns the DaemonSets that belong on a host, or may do, by name.
func (c *Cluster) daemonSetsFor(h *host) []*daemonSet {
	taints, relabelled := slices.DeleteFunc(slices.Clone(h.taints), isPassing), c.withGainedLabels(h)
	var belong []*daemonSet
	for _, d := range c.daemonSets {
		if untolerated(d.template, taints, false) == nil && (d.template.selects(h) || relabelled != nil && d.template.selects(relabelled) || slices.ContainsFunc(d.keys, h.unknown)) {
			belong = append(belong, d)
		}
	}
	slices.SortFunc(belong, byName)
	return belong
}

// isPassing reports whether a DaemonSet's pods come as soon as a taint goes, or tolerate it unasked.
func isPassing(t corev1.Taint) bool {
	return t.Key == api.TaintUnbound || t.Key == TaintDisrupted || strings.HasPrefix(t.Key, "node.kubernetes.io/") || IsTransient(t.Key)
}

func byName(x, y *daemonSet) int {
	return cmp.Or(cmp.Compare(x.name.Namespace, y.name.Namespace), cmp.Compare(x.name.Name, y.name.Name))
}

// shapeOf prefers the DaemonSet's newest pod to its template, as admission may add requests and sidecars.
func (c *Cluster) shapeOf(d *daemonSet) *shape {
	newest := d.template
	for _, s := range c.shapes.byDaemonSet[d.name] {
		if s.labels[templateGeneration] != d.revision {
			continue // a new Node gets a pod of the present template
		}
		if newest == d.template || cmp.Or(s.newest.Compare(newest.newest), cmp.Compare(s.key, newest.key)) > 0 {
			newest = s
		}
	}
	if newest == d.template {
		return c.observedShape(d)
	}
	return newest
}

// expect keeps room on a host for those of the DaemonSets that have no pod there.
func (c *Cluster) expect(h *host, daemonSets []*daemonSet) {
	for _, d := range daemonSets {
		if h.node == nil || h.node.residents.daemons[d.name] == 0 {
			s := c.shapeOf(d)
			h.daemons, h.free = append(h.daemons, s), h.free.Minus(s.requests)
		}
	}
}

// MissingDaemonSets names, as "namespace/name", the DaemonSets that belong on a Node and have no pod bound there yet.
// It includes those that only our own taint keeps off.
func MissingDaemonSets(_ *Cluster, node *Node) []string {
	var missing []string
	for _, d := range node.daemonSets {
		if node.residents.daemons[d.name] == 0 {
			missing = append(missing, d.name.String())
		}
	}
	return missing
}

// DaemonSetsReady returns when the last of a Node's DaemonSet pods became ready. It reports false while one is missing or not ready.
func (n *Node) DaemonSetsReady() (since time.Time, all bool) {
	all = !slices.ContainsFunc(n.daemonSets, func(d *daemonSet) bool { return n.residents.daemons[d.name] == 0 })
	for _, p := range n.residents.pods {
		if p.IsDaemon() {
			since, all = later(since, podCondition(p.Pod, corev1.PodReady).LastTransitionTime.Time), all && p.IsReady()
		}
	}
	return since, all
}

// StrandedDaemonSet names a DaemonSet whose pod for the Node has been refused by kube-scheduler for want of room, or returns "".
// It also returns that pod.
func (c *Cluster) StrandedDaemonSet(node *Node) (string, *Pod) {
	for _, d := range node.daemonSets {
		if node.residents.daemons[d.name] > 0 {
			continue
		}
		for _, p := range c.unboundPods(func(p *Pod) bool { return p.shape.daemonSet == d.name && p.target == node.Name }) {
			refused := podCondition(p.Pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable && p.Status.NominatedNodeName == ""
			if refused && !covers(new(node.allocatable.Minus(node.residents.requests)), &p.shape.requests) {
				return d.name.String(), p
			}
		}
	}
	return "", nil
}

// targetOf returns the Node that a DaemonSet made a pod for.
func targetOf(p *corev1.Pod) string {
	if a := p.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return ""
}

// covers reports whether there is enough of each resource that is wanted.
func covers(free, wanted *resources.Vector) bool {
	for n := range wanted {
		if wanted[n] > 0 && wanted[n] > free[n] {
			return false
		}
	}
	return true
}
