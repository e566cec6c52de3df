// Package disruption starts and advances the moves of machines that have Nodes.
package disruption

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	// inputs are those of the last evaluation, which holds until a time.
	inputs inputs
	until  time.Time
	// rechecked is the id of the last move that was checked again.
	rechecked string
	reports   reportLimiter
}

type reconciler struct {
	*Controller
	*cycle.Cycle
}

// simulator prefers the claims given to those that were read before.
func (r reconciler) simulator(ctx context.Context, tx *state.Txn, fresh ...*state.NodeClaim) (*simulation.Simulator, error) {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range fresh {
		all[c.ID] = c
	}
	planner, err := r.Run.Planner(ctx, tx.Catalog())
	if err != nil {
		return nil, err
	}
	claims := slices.SortedFunc(maps.Values(all), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) })
	return simulation.New(planner, tx, simulation.Input{Cluster: r.Cluster(), Claims: claims, Moves: r.Moves, Machines: r.Machines(cycle.AnyLaunch)}), nil
}
