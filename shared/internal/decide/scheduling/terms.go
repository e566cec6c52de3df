package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// term selects pods, and names the label whose values are its domains.
type term struct {
	key        string
	selector   labels.Selector
	namespaces []string
	// namespaceSelector adds to namespaces.
	namespaceSelector labels.Selector
	// approximate is set if the term names one of replicaLabels, which shapes do not have. It then selects all replicas.
	approximate bool
	// claim, if set, selects the pods that mount it, in place of the selectors.
	claim types.NamespacedName
}

// spread is a topology spread constraint.
type spread struct {
	term
	maxSkew, minDomains            int
	honoursAffinity, honoursTaints bool
	required                       bool
	// loosened is set for a preference that parts replicas, whose maxSkew has been raised so that it buys few machines.
	loosened bool
}

func (s *shape) termsOf(terms []corev1.PodAffinityTerm) (parsed []term) {
	for _, t := range terms {
		next := s.termOf(t.TopologyKey, t.LabelSelector, t.MatchLabelKeys, t.MismatchLabelKeys)
		if len(t.Namespaces) > 0 || t.NamespaceSelector != nil {
			next.namespaces, next.namespaceSelector = t.Namespaces, selectorOf(t.NamespaceSelector)
		}
		parsed = append(parsed, next)
	}
	return parsed
}

func (s *shape) spreadOf(c *corev1.TopologySpreadConstraint) spread {
	parsed := spread{
		term: s.termOf(c.TopologyKey, c.LabelSelector, c.MatchLabelKeys, nil), maxSkew: int(c.MaxSkew), minDomains: 1,
		honoursAffinity: c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor,
		honoursTaints:   c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
		required:        c.WhenUnsatisfiable != corev1.ScheduleAnyway,
	}
	if c.MinDomains != nil {
		parsed.minDomains = int(*c.MinDomains)
	}
	return parsed
}

// termOf returns a term over the shape's own namespace. match and mismatch are keys whose values are taken from the shape.
func (s *shape) termOf(key string, selector *metav1.LabelSelector, match, mismatch []string) term {
	t := term{key: key, selector: selectorOf(selector), namespaces: []string{s.namespace}, namespaceSelector: labels.Nothing()}
	requirements, selects := t.selector.Requirements()
	if !selects {
		return t
	}
	for op, keys := range map[selection.Operator][]string{selection.In: match, selection.NotIn: mismatch} {
		for _, key := range keys {
			t.approximate = t.approximate || slices.Contains(replicaLabels, key)
			if r, err := labels.NewRequirement(key, op, []string{s.labels[key]}); err == nil && s.labels.Has(key) {
				requirements = append(requirements, *r)
			}
		}
	}
	kept := slices.DeleteFunc(slices.Clone(requirements), func(r labels.Requirement) bool { return slices.Contains(replicaLabels, r.Key()) })
	t.selector, t.approximate = labels.NewSelector().Add(kept...), t.approximate || len(kept) < len(requirements)
	return t
}

// selects reports whether all of the terms select a shape.
func (c *Cluster) selects(s *shape, terms ...term) bool {
	for i := range terms {
		if t := &terms[i]; t.isSharedClaim() {
			if !slices.Contains(s.claims(), t.claim) {
				return false
			}
		} else if !t.selector.Matches(s.labels) || !slices.Contains(t.namespaces, s.namespace) && !t.namespaceSelector.Matches(c.namespaces[s.namespace]) {
			return false
		}
	}
	return true
}

// selected returns the shapes that all of the terms select, in no order.
func (c *Cluster) selected(terms ...term) (shapes []*shape) {
	for _, s := range c.shapes.candidates(&terms[0]) {
		if c.selects(s, terms...) {
			shapes = append(shapes, s)
		}
	}
	return shapes
}
