package simulation

import (
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// holdsBuffer reports whether a CapacityBuffer counts on a Node's room.
func (s *Simulator) holdsBuffer(n *scheduling.Node) bool {
	return len(s.Cluster.Placeholders()) > 0 && s.Scheduler().HoldsBuffer(n)
}

// isRefill reports whether a machine was launched for a buffer whose room consolidation had taken, with demand much as it is now.
func (s *Simulator) isRefill(c *state.NodeClaim) bool {
	if c.Move != "" || !s.Cluster.HasPlaceholders(c.Workloads) {
		return false
	}
	refill := s.Txn.Cluster().Buffers.Refill
	return !c.Launched.Before(refill.Since) && refill.Holds(s.requested())
}

// keepsBuffers tells the moves that are not made if a buffer would lose room. The others go ahead, and it is refilled when it can be.
func keepsBuffers(reason state.TerminationReason) bool {
	return reason.IsConsolidation() || reason == state.Displaced
}
