package store

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// StuckDrains returns the machines whose drains can evict nothing more. It reads only those that are leaving.
func (s *Store) StuckDrains(ctx context.Context, config *state.Snapshot) ([]*state.NodeClaim, error) {
	var leaving []string
	for _, name := range config.PoolNames() {
		leaving = append(leaving, config.UsageOf(name).Nodes.Leaving...)
	}
	claims, err := s.ClaimsByID(ctx, leaving)
	return slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return !c.Node.Stuck || c.Terminating() }), err
}
