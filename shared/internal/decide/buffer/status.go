package buffer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Status returns the object's new status. room is nil while no plan has been made for the buffers as they are stored.
func (r *Resolved) Status(room *state.BufferRoom, now time.Time) karpenter.BufferStatus {
	o := r.Object
	status := karpenter.BufferStatus{Conditions: o.Status.Conditions, ProvisioningStrategy: cmp.Or(o.Spec.ProvisioningStrategy, karpenter.ActiveCapacity)}
	set := func(c api.Condition) { status.Conditions = condition.Set(status.Conditions, c, o.Generation, now) }
	if r.Refusal.Code != "" {
		set(condition.False(karpenter.ReadyForProvisioning, r.Refusal.Code, r.Refusal.Message))
		set(condition.False(karpenter.Provisioning, "NotReadyForProvisioning", "no room is kept until the buffer is ReadyForProvisioning"))
		return status
	}
	status.Replicas = &r.Replicas
	if o.Spec.PodTemplateRef != nil {
		status.PodTemplateRef, status.PodTemplateGeneration = o.Spec.PodTemplateRef, &r.generation
	}
	set(api.Condition{Type: karpenter.ReadyForProvisioning, Status: api.True, Reason: "Resolved"})
	switch {
	case r.Replicas == 0:
		set(condition.False(karpenter.Provisioning, "BufferEmpty", "it asks for no pods"))
	case room == nil:
		if !state.SameJSON(o.Status, status) { // what was found is of the buffer as it was before
			status.Conditions = condition.Without(status.Conditions, karpenter.Provisioning)
		}
	case room.Fit >= r.Replicas:
		set(api.Condition{Type: karpenter.Provisioning, Status: api.True, Reason: "FitsExistingCapacity", Message: describe(room.Fit, r.Replicas)})
	default:
		set(condition.False(karpenter.Provisioning, "RequiresNewCapacity", describe(room.Fit, r.Replicas)+": "+cmp.Or(room.Why, "machines for the rest are on their way")))
	}
	return status
}

func describe(fit, replicas int) string {
	return fmt.Sprintf("the Nodes have room for %d of %d", fit, replicas)
}
