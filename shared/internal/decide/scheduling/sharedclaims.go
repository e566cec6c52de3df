package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// sharedClaimTerms returns an affinity by hostname for each ReadWriteOnce EBS claim that a shape's pods share with others, or with each other.
// kube-scheduler has no such rule, but the volume attaches to one machine, and a pod elsewhere would never start.
func (c *Cluster) sharedClaimTerms(s *shape) (groups [][]term) {
	for _, name := range s.claims() {
		pods := 0
		for _, user := range c.shapes.byClaim[name] {
			pods += user.pods
		}
		if claim := c.claims[name]; pods > 1 && claim.singleNode && c.driverOf(claim) == ebsDriver {
			groups = append(groups, []term{{key: corev1.LabelHostname, claim: name, selector: labels.Everything()}})
		}
	}
	return groups
}

// claims names the claims that the shape's pods mount, but for their ephemeral ones.
func (s *shape) claims() (names []types.NamespacedName) {
	for _, v := range s.spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, types.NamespacedName{Namespace: s.namespace, Name: v.PersistentVolumeClaim.ClaimName})
		}
	}
	return names
}

func (t *term) isSharedClaim() bool { return t.claim.Name != "" }

// whySchedulerMayPart names a shared claim whose pods have no affinity that would keep their successors on one Node.
func (c *Cluster) whySchedulerMayPart(r *rules) state.Reason {
	staysWithOthers := func(s *shape) bool {
		terms := s.affinity().PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		return slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return t.TopologyKey == corev1.LabelHostname })
	}
	for _, group := range r.affinity {
		if t := &group[0]; t.isSharedClaim() && !slices.ContainsFunc(c.selected(*t), staysWithOthers) {
			return state.Reasonf(DoesNotFit, "it shares the ReadWriteOnce claim %q, and kube-scheduler could put its pods on different Nodes: give them a pod affinity by hostname", t.claim.Name)
		}
	}
	return state.Reason{}
}
