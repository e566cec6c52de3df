package disruption

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// policy is all that differs between owners.
type policy struct {
	reasons []state.TerminationReason
	room    state.Room
	// idle is set for machines that hold no work, so that nothing need hold a move back.
	idle bool
}

// ailments are the reasons that no user's setting turns off.
var ailments = []state.TerminationReason{state.Unhealthy, state.ScheduledMaintenance, state.Expired}

// policyOf has no reason for a request's machines. Interruptions, maintenance and expiry end those at their claims' own times.
func policyOf(p *state.Pool, owner state.OwnerKind, inCluster bool) policy {
	ailing := func(more ...state.TerminationReason) []state.TerminationReason { return slices.Concat(ailments, more) }
	switch {
	case owner == state.OwnedByRequest:
		return policy{}
	case owner == state.OwnedByStandby:
		return policy{reasons: ailing(state.Drifted, state.ScaledDown), idle: true}
	case p.Deleting() && inCluster:
		return policy{reasons: ailing(state.Unwanted, state.Deleted), room: state.RoomForPods}
	case p.Deleting():
		return policy{reasons: []state.TerminationReason{state.ScaledDown}}
	case owner == state.OwnedByStaticPool:
		return policy{reasons: ailing(state.Unwanted, state.Drifted, state.ScaledDown), room: state.RoomInReplicas}
	}
	return policy{reasons: ailing(state.Unwanted, state.Empty, state.Drifted, state.DaemonSetDoesNotFit, state.Displaced, state.Underutilized), room: state.RoomForPods}
}

// MovesPods reports whether a machine in a cluster is one for Decide. The others are for DecideReplicas, or are never moved.
func MovesPods(p *state.Pool, owner state.OwnerKind) bool {
	return owner == state.OwnedByPods || owner == state.OwnedByStaticPool && p.Deleting()
}

// rolls reports whether an owner's drifted machines are replaced.
func rolls(p *state.Pool, owner state.OwnerKind) bool {
	if owner == state.OwnedByStaticPool {
		return p.Spec.Disruption.OnDrift == api.Replace
	}
	return owner == state.OwnedByPods && p.Spec.Disruption.OnDrift != api.Report
}

// Outdated reports whether a machine is to be ended as soon as budgets and room allow, so that no pod should be moved onto it. Its pool may be nil.
func Outdated(p *state.Pool, c *state.NodeClaim) bool {
	if p == nil || !c.Active() || c.Owner != state.OwnedByPods && c.Owner != state.OwnedByStaticPool {
		return false
	}
	return p.Deleting() || c.Expiring() || c.Drift.Reason != "" && rolls(p, c.Owner)
}
