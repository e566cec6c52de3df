package mirror

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// standaloneUID is the Origin of a pool that only the table has. Every claim there needs a pool, so each class
// has one for its NodeClaims that name none. As in Karpenter, their machines expire, and are never consolidated or replaced for drift.
const standaloneUID = "standalone"

// IsStandalone reports whether an object is the pool of the NodeClaims that name none.
func IsStandalone(o *state.ObjectMeta) bool { return o.Origin.UID == standaloneUID }

// PoolOf names the pool that a NodeClaim's machine has in the table.
func PoolOf(o *karpenter.NodeClaim) string {
	standalone := "nodeclaims." + o.Spec.NodeClassRef.Name
	if len(standalone) > validation.LabelValueMaxLength {
		standalone = fmt.Sprintf("nodeclaims.%.16x", sha256.Sum256([]byte(standalone)))
	}
	return cmp.Or(o.Labels[requirement.NodePool], standalone)
}

// StandalonePools returns those that the cluster's NodeClaims need, as if the cluster had them.
func StandalonePools(cluster *karpenter.Cluster) (pools []*karpenter.Object) {
	for _, o := range cluster.Claims {
		if o.Labels[requirement.NodePool] != "" || slices.ContainsFunc(pools, func(p *karpenter.Object) bool { return p.Name == PoolOf(o) }) {
			continue
		}
		pool := poolObject(PoolOf(o), api.NodePoolSpec{
			Template:   api.ClaimTemplate{Spec: api.ClaimTemplateSpec{NodeClassRef: o.Spec.NodeClassRef}},
			Disruption: api.Disruption{ConsolidateAfter: api.Never, OnDrift: api.Report},
		})
		pool.UID, pool.Annotations = standaloneUID, map[string]string{api.AnnotationPods: "false"}
		pools = append(pools, pool)
	}
	return pools
}

func poolObject(name string, spec api.NodePoolSpec) *karpenter.Object {
	text, _ := json.Marshal(spec) // specs always encode
	return &karpenter.Object{TypeMeta: metav1.TypeMeta{Kind: string(api.KindNodePool)}, ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: text}
}

// Order is what a NodeClaim that was made by hand asks for.
type Order struct {
	Demand   provisioning.Demand
	object   *karpenter.NodeClaim
	template api.ClaimTemplate
}

// OrderOf validates a NodeClaim as it would a pool's template.
func OrderOf(s *state.Snapshot, o *karpenter.NodeClaim) (Order, state.Reason) {
	switch pool := s.Pool(PoolOf(o)); {
	case pool == nil || !pool.FromCluster():
		return Order{}, state.Reasonf(provisioning.PoolNotFound, "NodePool %q is missing or refused", PoolOf(o))
	case pool.ClassName() != o.Spec.NodeClassRef.Name:
		return Order{}, state.Reasonf(Invalid, "spec.nodeClassRef: its NodePool has the class %q", pool.ClassName())
	}
	doc, err := Read(poolObject(PoolOf(o), api.NodePoolSpec{Template: templateOf(o)}))
	if err != nil {
		return Order{}, state.Reasonf(Invalid, "%v", err)
	}
	requests := api.Resources{}
	for name, amount := range o.Spec.Resources.Requests {
		requests[name] = api.Quantity(amount.String())
		if _, err := resources.UnitOf(name).Parse(requests[name]); err != nil {
			return Order{}, state.Reasonf(Invalid, "spec.resources.requests: %v", err)
		}
	}
	order := Order{object: o, template: doc.Manifest.(*api.NodePool).Spec.Template, Demand: provisioning.Demand{
		Pool: PoolOf(o), Owner: state.OwnedByPods, Count: 1, Allocations: []state.Allocation{{Count: 1}},
		Need: resources.Of(requests), Extended: resources.ExtendedOf(requests), Replicas: map[string]int{o.Name: 1}, // so the need is of allocatable
	}}
	wanted := order.template.Spec.Requirements
	for _, key := range slices.Sorted(maps.Keys(order.template.Metadata.Labels)) {
		wanted = append(wanted, api.Requirement{Key: key, Operator: api.In, Values: []string{order.template.Metadata.Labels[key]}})
	}
	order.Demand.Requirements = slices.DeleteFunc(slices.Clone(wanted), func(r api.Requirement) bool { return !requirement.WellKnown(requirement.Canonical(r.Key)) })
	order.Demand.Labels = customLabels(wanted)
	return order, state.Reason{}
}

// customLabels gives a value to each required label that does not follow from the machine.
func customLabels(wanted requirement.Set) requirement.Labels {
	labels := requirement.Labels{}
	for _, r := range wanted {
		if value, ok := wanted.Choose(r.Key); ok && !requirement.WellKnown(requirement.Canonical(r.Key)) {
			labels[r.Key] = value
		}
	}
	return labels
}

func templateOf(o *karpenter.NodeClaim) api.ClaimTemplate {
	namesOwner := func(key string) bool { return key == requirement.NodePool || key == requirement.NodeClass }
	labels := maps.Clone(o.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return namesOwner(key) })
	annotations := maps.Clone(o.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return api.ClaimTemplate{
		Metadata: api.TemplateMeta{Labels: labels, Annotations: annotations},
		Spec: api.ClaimTemplateSpec{
			NodeClassRef: o.Spec.NodeClassRef, Taints: o.Spec.Taints, StartupTaints: o.Spec.StartupTaints,
			Requirements: slices.DeleteFunc(slices.Clone(o.Spec.Requirements), func(r api.Requirement) bool { return namesOwner(r.Key) }),
			ExpireAfter:  o.Spec.ExpireAfter, TerminationGracePeriod: o.Spec.TerminationGracePeriod,
		},
	}
}

// Apply gives a launch's claim what the NodeClaim asks for. Its Node has the labels from its boot data, and gets the rest when it registers, before any pod can come.
func (order Order) Apply(c *state.ClaimTemplate) {
	meta, spec := order.template.Metadata, order.template.Spec
	c.Order, c.Workloads, c.Annotations = string(order.object.UID), nil, meta.Annotations
	c.Spec.Taints, c.Spec.StartupTaints = slices.Concat(c.Spec.Taints, spec.Taints), slices.Concat(c.Spec.StartupTaints, spec.StartupTaints)
	c.Spec.ExpireAfter, c.Spec.TerminationGracePeriod = spec.ExpireAfter, spec.TerminationGracePeriod
	maps.Copy(c.Labels, meta.Labels)
	if order.object.Labels[requirement.NodePool] == "" {
		delete(c.Labels, requirement.NodePool)
	}
}

// SetUnlaunched says why a NodeClaim has no machine yet. Launched stays Unknown, so that Karpenter would still launch it.
func SetUnlaunched(o *karpenter.NodeClaim, why state.Reason, now time.Time) {
	var conditions api.Conditions
	for _, conditionType := range []string{api.Launched, api.Ready} {
		conditions = append(conditions, api.Condition{Type: conditionType, Status: api.Unknown, Reason: why.Code, Message: why.Message})
	}
	o.Status.Conditions = forCluster(conditions, o.Status.Conditions, o.Generation, now)
}
