package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// rules is what a shape requires, with some of its preferences counted as requirements.
type rules struct {
	*shape
	volumes volumeNeeds
	// volumeSelectors and preferredNodes must match, as well as the shape's own node affinity.
	volumeSelectors, preferredNodes []*nodeaffinity.LazyErrorNodeSelector
	// Each of affinity is a group of terms that one pod must meet together.
	affinity     [][]term
	antiAffinity []term
	spreads      []spread
	// heedsSoftTaints makes PreferNoSchedule taints count.
	heedsSoftTaints bool
	// nodeLabels holds what the rules, at any relaxation, say of a Node's labels.
	nodeLabels []corev1.NodeSelectorRequirement
	// followers is set if other pods must be able to join this one.
	followers *followers
	// refusals are the machines that were launched for the shape before, and could not take it.
	refusals []state.Refusal
}

// requiredRules returns a shape's rules without any preference.
func (c *Cluster) requiredRules(s *shape) *rules {
	r := &rules{shape: s, volumes: c.needsOf(s), antiAffinity: s.antiAffinity, nodeLabels: s.nodeRequirements(true)}
	for _, selector := range r.volumes.where {
		r.volumeSelectors = append(r.volumeSelectors, nodeaffinity.NewLazyErrorNodeSelector(selector))
		for _, t := range selector.NodeSelectorTerms {
			r.nodeLabels = append(r.nodeLabels, t.MatchExpressions...)
		}
	}
	r.nodeLabels = append(r.nodeLabels, r.volumes.staticLabels...)
	r.refusals = c.refusalsOf(s)
	if terms := s.affinity().PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 {
		r.affinity = [][]term{s.termsOf(terms)}
	}
	r.affinity = append(r.affinity, c.sharedClaimTerms(s)...)
	for i := range s.spec.TopologySpreadConstraints {
		if parsed := s.spreadOf(&s.spec.TopologySpreadConstraints[i]); parsed.required {
			r.spreads = append(r.spreads, parsed)
		}
	}
	return r
}

// relaxations returns the rules to try in turn, the strictest first. Preferences are dropped in Karpenter's order: the
// first alternatives of node affinity, pod affinity, anti-affinity, node affinity, spreads, and PreferNoSchedule taints.
// It is built from the last to the first.
func (c *Cluster) relaxations(r *rules) []*rules {
	all := []*rules{r}
	stricter := func() *rules {
		all = append(all, new(*all[len(all)-1]))
		return all[len(all)-1]
	}
	stricter().heedsSoftTaints = true
	for i := range slices.Backward(r.spec.TopologySpreadConstraints) {
		if parsed := r.spreadOf(&r.spec.TopologySpreadConstraints[i]); !parsed.required {
			next := stricter()
			if c.partsReplicas(r.shape, parsed.term) {
				parsed = c.overMachines(parsed, machinesForSpread)
			}
			next.spreads = append(slices.Clip(next.spreads), parsed)
		}
	}
	a := r.shape.affinity()
	nodeTerms := slices.Clone(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	slices.SortStableFunc(nodeTerms, func(x, y corev1.PreferredSchedulingTerm) int { return cmp.Compare(y.Weight, x.Weight) })
	for _, t := range slices.Backward(nodeTerms) { // they are alternatives, so only the heaviest that is left counts
		stricter().preferredNodes = []*nodeaffinity.LazyErrorNodeSelector{nodeaffinity.NewLazyErrorNodeSelector(anyOf(t.Preference))}
	}
	for _, t := range r.lightestFirst(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) {
		next := stricter()
		if c.partsReplicas(r.shape, t) {
			next.spreads = append(slices.Clip(next.spreads), c.overMachines(spread{term: t, maxSkew: 1, minDomains: 1}, machinesForAntiAffinity))
		} else {
			next.antiAffinity = append(slices.Clip(next.antiAffinity), t)
		}
	}
	for _, t := range r.lightestFirst(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) {
		next := stricter()
		next.affinity = append(slices.Clip(next.affinity), []term{t})
	}
	if required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && len(required.NodeSelectorTerms) > 1 {
		preferred := all[len(all)-1].preferredNodes
		for _, t := range slices.Backward(required.NodeSelectorTerms) {
			stricter().preferredNodes = append(slices.Clip(preferred), nodeaffinity.NewLazyErrorNodeSelector(anyOf(t)))
		}
	}
	slices.Reverse(all)
	return all
}

func (s *shape) lightestFirst(weighted []corev1.WeightedPodAffinityTerm) []term {
	weighted = slices.Clone(weighted)
	slices.SortStableFunc(weighted, func(x, y corev1.WeightedPodAffinityTerm) int { return cmp.Compare(x.Weight, y.Weight) })
	var terms []corev1.PodAffinityTerm
	for _, w := range weighted {
		terms = append(terms, w.PodAffinityTerm)
	}
	return s.termsOf(terms)
}

// nodeRequirements lists what the shape's selector and node affinity say of labels, across all alternatives.
func (s *shape) nodeRequirements(withPreferred bool) (all []corev1.NodeSelectorRequirement) {
	for _, key := range slices.Sorted(maps.Keys(s.spec.NodeSelector)) {
		all = append(all, in(key, s.spec.NodeSelector[key]))
	}
	a := s.affinity().NodeAffinity
	if a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, t := range a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			all = append(all, t.MatchExpressions...)
		}
	}
	if withPreferred {
		for _, t := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			all = append(all, t.Preference.MatchExpressions...)
		}
	}
	return all
}

// terms lists all of the rules' terms.
func (r *rules) terms() []term {
	all := slices.Concat(slices.Concat(r.affinity...), r.antiAffinity)
	for _, s := range r.spreads {
		all = append(all, s.term)
	}
	return all
}

// needsCompany reports whether a pod must share its machine with certain others.
func (r *rules) needsCompany() bool {
	return r.followers != nil && len(r.followers.sameHost) > 0 || slices.ContainsFunc(slices.Concat(r.affinity...), func(t term) bool { return t.key == corev1.LabelHostname })
}

// unchecked says why only kube-scheduler can tell whether a pod may be bound, or returns "".
func (r *rules) unchecked() string {
	switch name := r.spec.SchedulerName; {
	case name != "" && name != corev1.DefaultSchedulerName:
		return "it names the scheduler " + name
	case len(r.spec.ResourceClaims) > 0:
		return "it has resourceClaims"
	case r.spec.SchedulingGroup != nil:
		return "it belongs to a scheduling group"
	case slices.ContainsFunc(r.spec.Volumes, isInlineDisk):
		return "it mounts a disk without a claim"
	case slices.ContainsFunc(r.terms(), func(t term) bool { return t.approximate }):
		return "its affinity or spread selects single replicas"
	}
	return ""
}
