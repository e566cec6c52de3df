package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// NodeClaim returns a claim as users read it.
func NodeClaim(c *state.NodeClaim) *api.NodeClaim {
	identity := state.Identity{Name: c.ID, UID: c.Launch + "/" + c.ID, Generation: 1, Labels: c.Labels, Annotations: c.Annotations, Created: c.Launched}
	if !c.Active() {
		identity.Deleted = c.Termination.At
	}
	capacity := c.Size
	capacity[resources.Nodes], capacity[resources.HourlyPrice] = 0, 0
	v := &api.NodeClaim{
		TypeMeta: api.TypeOf(api.KindNodeClaim), Metadata: metadata(&identity, c.Versioned), Spec: c.Spec,
		Status: api.NodeClaimStatus{
			Phase: c.Phase, NodeName: c.Node.Name, ProviderID: "aws:///" + c.Zone() + "/" + c.ID, ImageID: c.Labels[api.LabelImageID], PrivateIP: c.PrivateIP,
			HourlyPrice: api.Price(c.Size[resources.HourlyPrice]), Capacity: capacity.QuantitiesWith(c.Extended),
			Allocatable: c.Allocatable.QuantitiesWith(c.Extended), Workloads: c.Workloads, Conditions: conditions(c),
		},
	}
	annotate(&v.Metadata, api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion, c.ClassHash)
	annotate(&v.Metadata, api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion, c.PoolHash)
	return v
}

func conditions(c *state.NodeClaim) api.Conditions {
	ready := trueCondition(api.Ready, api.Ready, "", c.Ready)
	switch {
	case !c.Active():
		ready = trueCondition(api.Ready, string(c.Termination.Reason), c.Termination.Message, c.Termination.At)
		ready.Status = api.False
	case !c.IsReady():
		awaited := "EC2 to report it running"
		if c.Spec.ReadyTimeout.Value() > 0 && (c.Owner == state.OwnedByPods || c.Joined()) {
			awaited = "its Node to be initialized, for at most " + string(c.Spec.ReadyTimeout)
		} else if c.Spec.ReadyTimeout.Value() > 0 {
			awaited = "its ready Signal, for at most " + string(c.Spec.ReadyTimeout)
		}
		ready = trueCondition(api.Ready, "Booting", "waiting for "+awaited, c.Launched)
		ready.Status = api.Unknown
	}
	cs := api.Conditions{trueCondition(api.Launched, api.Launched, "", c.Launched), ready}
	if c.Drifted() {
		expired := fmt.Sprintf("spec.template.spec.expireAfter: older than %s", c.Spec.ExpireAfter)
		cs = append(cs, trueCondition(api.Drifted, cmp.Or(c.Drift.Reason, string(state.Expired)), cmp.Or(c.Drift.Message, expired), c.DriftedSince()))
	}
	if m := c.Maintenance; !m.Start.IsZero() {
		message := m.Describe() + "; the machine drains by " + seconds(m.DrainAt).Format(time.RFC3339)
		cs = append(cs, trueCondition(api.MaintenanceScheduled, string(state.ScheduledMaintenance), message, m.Sent))
	}
	if !c.Active() {
		message := fmt.Sprintf("%s; it is terminated when it signals drained, or at %s", c.Termination.Message, seconds(c.Termination.Deadline).Format(time.RFC3339))
		if c.Joined() {
			message = describeDrain(c)
		}
		reason := string(c.Termination.Reason)
		if c.Termination.Refusal != "" {
			reason, message = "TerminationFailed", c.Termination.Refusal+"; it is tried again every minute"
		}
		cs = append(cs, trueCondition(api.Draining, reason, message, c.Termination.At))
	}
	return cs
}

func describeDrain(c *state.NodeClaim) string {
	message := fmt.Sprintf("%s; %s", c.Termination.Message, cmp.Or(c.Node.Waiting, "its Node is being drained"))
	if deadline := c.Termination.Deadline; !deadline.IsZero() && c.Termination.AwaitsRoom() {
		return message + "; pods that have room elsewhere are deleted by " + seconds(deadline).Format(time.RFC3339)
	} else if !deadline.IsZero() {
		return message + "; it is terminated by " + seconds(deadline).Format(time.RFC3339)
	}
	return message + "; to end it regardless, signal drained"
}
