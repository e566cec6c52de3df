package cycle

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Demand is machines that one call can launch. It implements launch.Demand.
type Demand struct {
	provisioning.Demand
	// Shares, if set, holds the share of each machine, in place of Replicas.
	Shares []map[string]int
	// Move is set if they are a move's replacements.
	Move string
	// Outcome is what EC2 has answered, and Why is set if some machines were not launched.
	Outcome provisioning.History
	Why     state.Reason

	cycle *Cycle
	asked int
}

// Launch returns once every demand has its machines, an open launch for them, or a reason.
func (cy *Cycle) Launch(ctx context.Context, demands []*Demand) {
	all := make([]launch.Demand, len(demands))
	for i, d := range demands {
		all[i], d.cycle = d, cy
	}
	cy.launcher.Provision(ctx, cy.Run.NewSession(), nil, all)
}

// Scope implements launch.Demand.
func (d *Demand) Scope() state.Scope { return state.Scope{Pools: []string{d.Pool}} }

// Next implements launch.Demand.
func (d *Demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	d.Outcome = turn.History
	rest := d.Demand
	rest.Count += turn.Shortfall - d.asked
	if rest.Count <= 0 || len(d.Shares) > 0 && len(turn.Calls) > 0 { // only the answer tells which shares are left
		return nil, state.Reason{}, nil
	}
	rest.Allocations, rest.History = []state.Allocation{{Count: rest.Count}}, provisioning.History{}
	rest.History.Merge(d.History)
	rest.History.Merge(turn.History)
	l, why := turn.Planner.Next(turn.Txn, rest)
	if l == nil {
		return nil, why, nil
	}
	l.ClaimTemplate.Move = d.Move
	if len(d.Shares) > 0 {
		l.Shares, l.ClaimTemplate.Workloads = d.Shares[d.Count-rest.Count:][:l.Call.Count], nil
	}
	return l, why, d.cycle.Fence(turn.Txn)
}

// Opened implements launch.Demand.
func (d *Demand) Opened(l *state.Launch) { d.asked += l.Call.Count }

// Finish implements launch.Demand.
func (d *Demand) Finish(_ *state.Txn, why state.Reason) { d.Why = why }

// Postpone implements launch.Demand.
func (d *Demand) Postpone() {
	d.Why = state.Reasonf(state.PassFailed, "its launch could not be stored, and is tried again: see the log of the pods function").WithBackoff()
}
