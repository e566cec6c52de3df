package mirror

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// NewNodeClaim returns the object for a machine that we launched. It is named after the machine, so that no retry makes a second.
func NewNodeClaim(c *state.NodeClaim, pool *karpenter.Object) *karpenter.NodeClaim {
	o := &karpenter.NodeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: karpenter.NodeClaims.APIVersion(), Kind: string(api.KindNodeClaim)},
		ObjectMeta: metav1.ObjectMeta{Name: c.ID, Annotations: maps.Clone(c.Annotations)},
		Spec: karpenter.ClaimSpec{
			NodeClassRef: c.Spec.NodeClassRef, Taints: c.Spec.Taints, StartupTaints: c.Spec.StartupTaints,
			// The API server would make 720h of an expiry that is left out.
			ExpireAfter: cmp.Or(inWholeSeconds(c.Spec.ExpireAfter), api.Never), TerminationGracePeriod: inWholeSeconds(c.Spec.TerminationGracePeriod),
		},
	}
	if HasPool(c) {
		o.OwnerReferences = []metav1.OwnerReference{karpenter.NodePools.Owner(pool)}
	}
	for _, key := range []string{requirement.InstanceType, requirement.Zone, requirement.CapacityType} {
		o.Spec.Requirements = append(o.Spec.Requirements, api.Requirement{Key: key, Operator: api.In, Values: []string{c.Labels[key]}})
	}
	SetClaimMetadata(o, c)
	return o
}

// HasPool is false for the machine of a NodeClaim that names no NodePool.
func HasPool(c *state.NodeClaim) bool { return c.Labels[requirement.NodePool] != "" }

// inWholeSeconds spells a span as the CRD takes it.
func inWholeSeconds(d api.Duration) api.Duration {
	if d.Value() == 0 {
		return ""
	}
	return api.Duration(max(d.Value().Round(time.Second), time.Second).String())
}

// SetClaimMetadata gives a NodeClaim what can change of its machine's metadata, and the finalizer.
func SetClaimMetadata(o *karpenter.NodeClaim, c *state.NodeClaim) {
	poolHash.set(&o.ObjectMeta, c.PoolHash)
	classHash.set(&o.ObjectMeta, c.ClassHash)
	if c.Profile != "" {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, karpenter.AnnotationProfile, c.Profile)
	}
	if o.Status.ProviderID == "" {
		o.Labels = labels.Merge(o.Labels, labels.Set(c.Labels))
		delete(o.Labels, api.LabelStandby) // it would be wrong after an adoption
	}
	metav1.SetMetaDataLabel(&o.ObjectMeta, requirement.CapacityType, string(c.CapacityType()))
	if o.DeletionTimestamp == nil {
		o.Finalizers = with(o.Finalizers, karpenter.Finalizer)
	}
}

// RemoveFinalizer lets a NodeClaim go.
func RemoveFinalizer(o *karpenter.NodeClaim) {
	o.Finalizers = without(o.Finalizers, karpenter.Finalizer)
}

// Consolidatable returns, by instance id, the machines that consolidation has chosen, or would choose now if their pools' budgets allowed.
func Consolidatable(report *state.SavingsReport, moves []*state.Move) map[string]bool {
	machines := map[string]bool{}
	for _, m := range report.Next {
		for _, id := range m.Claims {
			machines[id] = m.Reason.IsConsolidation() && slices.Contains(report.AwaitBudget, id)
		}
	}
	for _, m := range moves {
		for _, id := range m.Claims {
			machines[id] = machines[id] || m.Reason.IsConsolidation() && m.Stage == state.Launching
		}
	}
	return machines
}

// SetClaimStatus shows a machine in Karpenter's terms. One that consolidation is ending is consolidatable in any case.
func SetClaimStatus(o *karpenter.NodeClaim, c *state.NodeClaim, consolidatable bool, now time.Time) {
	status := view.NodeClaim(c).Status
	conditions := claimConditions(c, status.Conditions)
	if consolidatable || !c.Active() && c.Termination.Reason.IsConsolidation() {
		conditions = append(conditions, condition.True(karpenter.Consolidatable))
	}
	o.Status = karpenter.ClaimStatus{
		ProviderID: cmp.Or(o.Status.ProviderID, status.ProviderID), ImageID: status.ImageID, NodeName: status.NodeName,
		Capacity: status.Capacity, Allocatable: status.Allocatable,
		Conditions: forCluster(conditions, o.Status.Conditions, o.Generation, now),
	}
}

func claimConditions(c *state.NodeClaim, own api.Conditions) api.Conditions {
	unknown := func(conditionType, reason, message string) api.Condition {
		return api.Condition{Type: conditionType, Status: api.Unknown, Reason: reason, Message: message}
	}
	registered, initialized := condition.True(karpenter.Registered), condition.True(karpenter.Initialized)
	if !c.Joined() {
		registered = unknown(karpenter.Registered, "NodeNotFound", "its Node has not joined the cluster")
		initialized = unknown(karpenter.Initialized, registered.Reason, registered.Message)
	} else if c.Node.Initialized.IsZero() {
		initialized = unknown(karpenter.Initialized, "NodeNotReady", c.Node.Waiting)
	}
	conditions := api.Conditions{own.Get(api.Launched), registered, initialized}
	conditions = append(conditions, condition.Ready(conditions, 0, api.Launched, karpenter.Registered, karpenter.Initialized))
	if c.Drift.Reason != "" && HasPool(c) { // Karpenter goes by the claim's age for expiry, and would keep this condition as drift
		conditions = append(conditions, own.Get(api.Drifted))
	}
	if c.Active() {
		return conditions
	}
	conditions = append(conditions, api.Condition{
		Type: karpenter.DisruptionReason, Status: api.True, Reason: string(c.Termination.Reason), Message: c.Termination.Message,
	})
	if !c.Terminating() {
		return append(conditions, unknown(karpenter.Drained, "Draining", own.Get(api.Draining).Message))
	}
	return append(conditions, condition.True(karpenter.Drained), condition.True(karpenter.InstanceTerminating))
}

// Deletion is what a NodeClaim's deletion means for its machine.
type Deletion int

// The meanings.
const (
	// NotDeleted also covers a claim that goes with its pool, whose machines retire within the pool's budgets.
	NotDeleted Deletion = iota
	// Drain is for a claim that somebody has deleted.
	Drain
	// Detach is for one that went with a CRD, or with a pool that is back. The machine stays, and gets a new claim when it can.
	Detach
)

// DeletionOf judges a machine's NodeClaim, which may be nil.
func DeletionOf(c *state.NodeClaim, o *karpenter.NodeClaim, cluster *karpenter.Cluster, stored *state.Pool) Deletion {
	switch pool := cluster.Live(api.KindNodePool, stored.Name); {
	case !c.Active():
		return NotDeleted
	case o == nil && c.Order != "" && c.Mirror.UID == "": // it went while its machine was being launched
		return Drain
	case o == nil || o.DeletionTimestamp == nil:
		return NotDeleted
	case !cluster.Defines(api.KindNodeClaim):
		return Detach
	case o.Pool() == nil || pool != nil && pool.UID == o.Pool().UID:
		return Drain
	case stored.Deleting(), wasDeleted(&stored.ObjectMeta, api.KindNodePool, cluster): // a handback stores no deletion
		return NotDeleted
	}
	return Detach
}
