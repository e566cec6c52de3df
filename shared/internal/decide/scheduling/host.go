package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// host is somewhere that pods may go: a Node, a machine that is launching, or one that is only planned.
type host struct {
	// labelled has the name and labels that selectors see.
	labelled *corev1.Node
	taints   []corev1.Taint
	free     resources.Vector
	// extended is all that it has of the other resources, in use or not.
	extended resources.Extended
	// ebsLimit is how many volumes a new machine of this kind attaches, if that is known.
	ebsLimit int
	// daemons are the DaemonSets' pods that are still to come, and added the pods that the simulation has placed.
	daemons []*shape
	added   []*Pod
	// reserved are the pods that earlier plans have placed.
	reserved []*Pod

	// node is set once there is one. joined is set if it has reported all that it has.
	node   *Node
	joined bool
	// machine is set while the host is not open to kube-scheduler. undecided is set while EC2 has yet to choose its type and zone.
	machine   *Machine
	undecided bool
	// planned is set for a machine that the simulation would launch.
	planned *planned
}

// refusal names the filter that a pod fails. The empty one is none.
type refusal string

const (
	refusedByRoom         refusal = "it has too little room for the pod's requests"
	refusedByTaint        refusal = "it is cordoned, or has a taint that the pod does not tolerate"
	refusedBySelector     refusal = "its labels do not meet the pod's nodeSelector or node affinity"
	refusedByVolume       refusal = "the pod's volumes cannot be used there"
	refusedByAttachLimit  refusal = "it can attach no more volumes"
	refusedByPort         refusal = "one of the pod's host ports is taken"
	refusedBySpread       refusal = "the pod's topology spread would exceed its maxSkew, or the topologyKey is not a label there"
	refusedByAffinity     refusal = "no pod that the pod's affinity asks for is in that domain"
	refusedBySharedClaim  refusal = "another pod has the pod's ReadWriteOnce volume on a different Node"
	refusedByLocalVolume  refusal = "it has no free PersistentVolume for the pod's claim, whose StorageClass makes none"
	refusedByPrecedent    refusal = "such a machine was launched for the pod before, and could not take it"
	refusedByAntiAffinity refusal = "the pod's anti-affinity, or another pod's, keeps it out of that domain"
)

// hostOf returns a Node as a host, without our own taint, which is about to go.
func hostOf(n *Node) host {
	h := host{labelled: n.Node, node: n, joined: true, taints: n.Spec.Taints, free: n.allocatable.Minus(n.residents.requests), extended: n.extended}
	if ours := func(t corev1.Taint) bool { return t.Key == api.TaintUnbound }; slices.ContainsFunc(h.taints, ours) {
		h.taints = slices.DeleteFunc(slices.Clone(h.taints), ours)
	}
	return h
}

// isOpen reports whether the host is a Node that kube-scheduler fills, and not we.
func (h *host) isOpen() bool { return h.node != nil && h.machine == nil }

func (h *host) label(key string) (string, bool) {
	value, present := h.labelled.Labels[key]
	return value, present
}

// unknown reports whether it is too early to tell a label's value, or whether the host will have it.
func (h *host) unknown(key string) bool {
	_, present := h.label(key)
	return h.undecided && !present && requirement.WellKnown(requirement.Canonical(key))
}

// pods yields the pods that are bound or nominated to the host, or have been placed on it, in no order.
func (h *host) pods(yield func(*Pod) bool) {
	if h.node != nil {
		for _, p := range h.node.residents.pods {
			if !yield(p) {
				return
			}
		}
	}
	for _, p := range slices.Concat(h.reserved, h.added) {
		if !yield(p) {
			return
		}
	}
}

// shapes returns the shape of each pod that the host has or expects.
func (h *host) shapes() []*shape {
	all := slices.Clone(h.daemons)
	for p := range h.pods {
		all = append(all, p.shape)
	}
	return all
}

func (s *shape) selects(h *host) bool {
	matches, _ := s.nodeAffinity.Match(h.labelled) // a malformed term matches nothing
	return matches
}

func matchAll(selectors []*nodeaffinity.LazyErrorNodeSelector, h *host) bool {
	return !slices.ContainsFunc(selectors, func(s *nodeaffinity.LazyErrorNodeSelector) bool {
		matches, _ := s.Match(h.labelled)
		return !matches
	})
}

// untolerated returns the first taint that keeps a shape off, or nil.
func untolerated(s *shape, taints []corev1.Taint, heedSoft bool) *corev1.Taint {
	for i := range taints {
		counts := heedSoft || taints[i].Effect != corev1.TaintEffectPreferNoSchedule
		if counts && !corev1helpers.TolerationsTolerateTaint(klog.Logger{}, s.spec.Tolerations, &taints[i], true) {
			return &taints[i]
		}
	}
	return nil
}

var cordon = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}

// suits runs the filters that do not depend on what else the host carries.
func (r *rules) suits(h *host) refusal {
	switch {
	case untolerated(r.shape, h.taints, r.heedsSoftTaints) != nil, h.labelled.Spec.Unschedulable && untolerated(r.shape, cordon, false) != nil:
		return refusedByTaint
	case h.undecided && slices.ContainsFunc(r.nodeLabels, func(l corev1.NodeSelectorRequirement) bool { return h.unknown(l.Key) }):
		return refusedBySelector
	case !r.selects(h), !matchAll(r.preferredNodes, h):
		return refusedBySelector
	case !matchAll(r.volumeSelectors, h):
		return refusedByVolume
	case !r.followers.suit(h):
		return refusedByAffinity
	case r.refusalOf(h) != nil:
		return refusedByPrecedent
	}
	return ""
}

func (h *host) holdsPortOf(s *shape) bool {
	return len(s.ports()) > 0 && slices.ContainsFunc(h.shapes(), func(other *shape) bool { return slices.ContainsFunc(s.ports(), other.holdsPort) })
}

// shares runs the filters about what a pod must share with the host's others, but for the room that free counts.
func (c *Cluster) shares(h *host, p *Pod) refusal {
	s := p.shape
	if h.holdsPortOf(s) {
		return refusedByPort
	}
	if !h.hasExtendedFor(s) {
		return refusedByRoom
	}
	if len(s.spec.Volumes) > 0 && c.exceedsAttachLimit(h, p) {
		return refusedByAttachLimit
	}
	if len(s.spec.Volumes) > 0 && c.lacksStaticVolume(h, p) {
		return refusedByLocalVolume
	}
	return ""
}
