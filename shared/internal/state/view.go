package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

func (i *Identity) meta(v Versioned) api.ObjectMeta {
	return api.ObjectMeta{
		Name: i.Name, Labels: i.Labels, Annotations: i.Annotations, UID: i.UID, Generation: i.Generation,
		ResourceVersion: strconv.FormatInt(v.Version, 10), CreationTimestamp: seconds(i.Created), DeletionTimestamp: seconds(i.Deleted),
	}
}

func seconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func annotate(meta *api.ObjectMeta, key, versionKey string, h Hash) {
	annotations := map[string]string{}
	maps.Copy(annotations, meta.Annotations)
	annotations[key], annotations[versionKey] = h.Value, strconv.Itoa(h.Version)
	meta.Annotations = annotations
}

// withWarnings shows a class's or pool's warnings on its ValidationSucceeded condition.
func (o *ObjectMeta) withWarnings(cs api.Conditions) api.Conditions {
	cs = slices.Clone(cs)
	for i, c := range cs {
		if c.Type == api.ValidationSucceeded && c.Status == api.True && len(o.Warnings) > 0 {
			cs[i].Message = "warning: " + strings.Join(o.Warnings, "; ")
		}
	}
	return cs
}

// View returns the class as users read it.
func (c *Class) View() *api.EC2NodeClass {
	v := &api.EC2NodeClass{TypeMeta: api.TypeOf(api.KindNodeClass), Metadata: c.meta(c.Versioned), Spec: c.Spec, Status: c.Status}
	annotate(&v.Metadata, api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion, c.Hash)
	v.Status.Conditions = c.withWarnings(c.Status.Conditions)
	return v
}

// ViewPool returns a pool as users read it.
func (c *Snapshot) ViewPool(p *Pool) *api.NodePool {
	u := c.UsageOf(p.Name)
	v := &api.NodePool{TypeMeta: api.TypeOf(api.KindNodePool), Metadata: p.meta(p.Versioned), Spec: p.Spec}
	annotate(&v.Metadata, api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion, p.Hash)
	var more []api.Condition
	if u.BootFailures.Failing(c.ConfigVersionOf(p)) {
		more = append(more, condition.False(api.NodeRegistrationHealthy, string(BootFailed), u.BootFailures.Describe()))
	} else if u.Ready > 0 {
		more = append(more, condition.True(api.NodeRegistrationHealthy))
	}
	if u.Blocked.Code != "" {
		more = append(more, condition.False(api.Progressing, u.Blocked.Code, u.Blocked.Message))
	} else if p.Static() {
		more = append(more, trueCondition(api.Progressing, api.Progressing, fmt.Sprintf("%d of %d ready, %d drifted", u.Ready, p.Replicas(), u.Drifted)+u.describeLaunchError(), never))
	}
	if p.TagProblem != "" {
		more = append(more, condition.False(api.TagsApplied, "RetagFailed", p.TagProblem+"; it is tried again every minute"))
	}
	if p.Deleting() && !u.Idle() {
		message := fmt.Sprintf("waiting for %s and %s; delete their requests to end them sooner",
			plural.Count(u.Machines, "machine"), plural.Count(len(u.InFlight), "open call"))
		more = append(more, trueCondition(api.Terminating, "WaitingOnNodeClaimTermination", message, p.Deleted))
	}
	v.Status = api.NodePoolStatus{
		Resources: u.Used.Quantities(), Nodes: u.Machines, NodeClassObservedGeneration: p.ClassGeneration,
		Conditions: append(p.withWarnings(p.Conditions), more...), ReadyNodes: u.Ready, DriftedNodes: u.Drifted,
	}
	if p.Spec.Standby != nil {
		u.viewStandby(&v.Status)
	}
	return v
}

// View returns the request as users read it. Nodes are the ids of its claims.
func (r *Request) View(nodes []string) *api.CapacityRequest {
	reason, message := r.progress()
	return &api.CapacityRequest{
		TypeMeta: api.TypeOf(api.KindRequest), Metadata: r.meta(r.Versioned), Spec: r.Spec,
		Status: api.RequestStatus{
			Phase: r.Phase, Reason: reason, Message: message, Nodes: nodes, HourlyPrice: api.Price(r.Used[resources.HourlyPrice]),
			Cost:       r.finalCost(),
			ReadyNodes: r.Ready, LeaseEnd: r.runningLeaseEnd(),
		},
	}
}

func (r *Request) runningLeaseEnd() time.Time {
	if r.Termination != nil || !r.Finished.IsZero() {
		return never
	}
	return seconds(r.LeaseEnd())
}

func (r *Request) progress() (reason, message string) {
	lost := ""
	if r.Loss.Code != "" {
		lost = fmt.Sprintf(" (last loss: %s, %s)", r.Loss.Code, r.Loss.Message)
	}
	switch {
	case r.Termination != nil:
		return string(r.Termination.Reason), r.Termination.Message
	case r.Phase != api.Pending && r.Loss.Code != "":
		return r.Loss.Code, fmt.Sprintf("%d of %d machines left; a lost machine is not replaced: %s", r.Active, r.Placed, r.Loss.Message)
	case r.Phase == api.Ended:
		return "Completed", "all of its machines have ended"
	case r.Phase == api.Fulfilled && r.LeaseEnd().IsZero():
		return string(api.Fulfilled), fmt.Sprintf("%d of %d machines ready", r.Ready, r.Placed)
	case r.Phase == api.Fulfilled:
		return string(api.Fulfilled), fmt.Sprintf("%d of %d machines ready; the lease ends at %s", r.Ready, r.Placed, seconds(r.LeaseEnd()).Format(time.RFC3339))
	case !r.Launching() && r.Missing() > 0 && r.Waiting.Code != "":
		return r.Waiting.Code, r.Waiting.Message + lost
	case r.LaunchError != "":
		return "Launching", "EC2 has not said what became of a launch, which is repeated until it does; the last attempt: " + r.LaunchError + lost
	case r.Launching() || r.Missing() > 0:
		return "Launching", "waiting for EC2 to answer a launch, which is repeated until it does" + lost
	default:
		return "Booting", fmt.Sprintf("%d of %d machines ready", r.Ready, r.Active) + lost
	}
}

// View returns the claim as users read it.
func (c *NodeClaim) View() *api.NodeClaim {
	identity := Identity{Name: c.ID, UID: c.Launch + "/" + c.ID, Generation: 1, Labels: c.Labels, Annotations: c.Annotations, Created: c.Launched}
	if !c.Active() {
		identity.Deleted = c.Termination.At
	}
	capacity := c.Size
	capacity[resources.Nodes], capacity[resources.HourlyPrice] = 0, 0
	v := &api.NodeClaim{
		TypeMeta: api.TypeOf(api.KindNodeClaim), Metadata: identity.meta(c.Versioned), Spec: c.Spec,
		Status: api.NodeClaimStatus{
			NodeName: c.Node.Name, ProviderID: "aws:///" + c.Zone() + "/" + c.ID, ImageID: c.Labels[api.LabelImageID], PrivateIP: c.PrivateIP,
			HourlyPrice: api.Price(c.Size[resources.HourlyPrice]), Capacity: capacity.QuantitiesWith(c.Extended),
			Allocatable: c.Allocatable.QuantitiesWith(c.Extended), Workloads: c.Workloads, Conditions: c.conditions(),
		},
	}
	annotate(&v.Metadata, api.AnnotationNodeClassHash, api.AnnotationNodeClassHashVersion, c.ClassHash)
	annotate(&v.Metadata, api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion, c.PoolHash)
	return v
}

func (c *NodeClaim) conditions() api.Conditions {
	ready := trueCondition(api.Ready, api.Ready, "", c.Ready)
	switch {
	case !c.Active():
		ready = trueCondition(api.Ready, string(c.Termination.Reason), c.Termination.Message, c.Termination.At)
		ready.Status = api.False
	case !c.IsReady():
		awaited := "EC2 to report it running"
		if c.Spec.ReadyTimeout.Value() > 0 && (c.Owner == OwnedByPods || c.Joined()) {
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
		cs = append(cs, trueCondition(api.Drifted, cmp.Or(c.Drift.Reason, string(Expired)), cmp.Or(c.Drift.Message, expired), c.DriftedSince()))
	}
	if !c.Active() {
		message := fmt.Sprintf("%s; it is terminated when it signals drained, or at %s", c.Termination.Message, seconds(c.Termination.Deadline).Format(time.RFC3339))
		if c.Joined() {
			message = c.describeDrain()
		}
		reason := string(c.Termination.Reason)
		if c.Termination.Refusal != "" {
			reason, message = "TerminationFailed", c.Termination.Refusal+"; it is tried again every minute"
		}
		cs = append(cs, trueCondition(api.Draining, reason, message, c.Termination.At))
	}
	return cs
}

// DriftedSince returns when a drifted machine drifted or expired.
func (c *NodeClaim) DriftedSince() time.Time {
	if c.Expired {
		return earliest(c.Drift.Since, cmp.Or(c.Adopted, c.Launched).Add(c.Spec.ExpireAfter.Value()))
	}
	return c.Drift.Since
}

func trueCondition(conditionType, reason, message string, since time.Time) api.Condition {
	return api.Condition{Type: conditionType, Status: api.True, Reason: reason, Message: message, LastTransitionTime: seconds(since)}
}
