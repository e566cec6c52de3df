package view

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Pool returns a pool as users read it.
func Pool(s *state.Snapshot, p *state.Pool) *api.NodePool {
	u := s.UsageOf(p.Name)
	v := &api.NodePool{TypeMeta: api.TypeOf(api.KindNodePool), Metadata: metadata(&p.Identity, p.Versioned), Spec: p.Spec}
	annotate(&v.Metadata, api.AnnotationNodePoolHash, api.AnnotationNodePoolHashVersion, p.Hash)
	var more []api.Condition
	if u.BootFailures.Failing(s.ConfigVersionOf(p)) {
		more = append(more, condition.False(api.NodeRegistrationHealthy, string(state.BootFailed), u.BootFailures.Describe()))
	} else if u.Ready > 0 {
		more = append(more, condition.True(api.NodeRegistrationHealthy))
	}
	if why := u.WhyNotProgressing(p); why.Code != "" {
		more = append(more, condition.False(api.Progressing, why.Code, why.Message))
	} else if p.Static() {
		more = append(more, trueCondition(api.Progressing, api.Progressing, fmt.Sprintf("%d of %d ready, %d drifted", u.Ready, p.Replicas(), u.Drifted)+describeLaunchError(u), time.Time{}))
	}
	if p.TagProblem != "" {
		more = append(more, condition.False(api.TagsApplied, "RetagFailed", p.TagProblem+"; it is tried again every minute"))
	}
	if p.Deleting() && !u.Idle() {
		message := fmt.Sprintf("waiting for %s and %s; to end them sooner, delete their requests, or the pool with --now",
			plural.Count(u.Machines, "machine"), plural.Count(len(u.InFlight), "unanswered CreateFleet call"))
		more = append(more, trueCondition(api.Terminating, "WaitingOnNodeClaimTermination", message, p.Deleted))
	}
	v.Status = api.NodePoolStatus{
		Resources: u.Used.Quantities(), Nodes: u.Machines, NodeClassObservedGeneration: p.ClassGeneration,
		Conditions: append(withWarnings(&p.ObjectMeta, p.Conditions), more...), ReadyNodes: u.Ready, DriftedNodes: u.Drifted,
	}
	if p.Spec.Standby != nil {
		addStandby(u, &v.Status)
	}
	return v
}

// addStandby adds a pool's standby machines to its status.
func addStandby(u *state.Usage, status *api.NodePoolStatus) {
	status.Standby = &api.StandbyStatus{Hits: u.Standby.Hits, Misses: u.Standby.Misses}
	for _, e := range u.Standby.Machines {
		if !e.Ending {
			status.Standby.Nodes++
		}
		if !e.Ending && e.Ready {
			status.Standby.Ready++
		}
	}
	if why := u.Standby.Blocked; why.Code != "" {
		status.Conditions = append(status.Conditions, condition.False(api.StandbyFilled, why.Code, why.Message))
	}
}

func describeLaunchError(u *state.Usage) string {
	for _, id := range slices.Sorted(maps.Keys(u.InFlight)) {
		if text := u.InFlight[id].Error; text != "" {
			return "; a launch is repeated until EC2 says what became of it, and its last attempt: " + text
		}
	}
	return ""
}

// DescribeLateCancel says what applying a deleted static pool again cannot undo, or returns "".
// A draining machine stays so, because whoever heard its event may have evicted its work or shut it down.
func DescribeLateCancel(s *state.Snapshot, p *state.Pool) string {
	u := s.UsageOf(p.Name)
	if !p.Deleting() || !p.Static() || u.Machines == u.Active {
		return ""
	}
	return fmt.Sprintf("this cancels its deletion, but not the end of its %s; new ones are launched as its limits allow",
		plural.Count(u.Machines-u.Active, "draining machine"))
}
