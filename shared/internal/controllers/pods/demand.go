package pods

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// demand is machines with equal shares. It implements launch.Demand.
type demand struct {
	provisioning.Demand
	pass *pass
	// move is set if they are a move's replacements.
	move string

	asked   int
	history provisioning.History
	// why is set if some machines were not launched.
	why state.Reason
}

// launch returns once every demand has its machines, an open launch for them, or a reason.
func (p *pass) launch(ctx context.Context, demands []*demand) {
	all := make([]launch.Demand, len(demands))
	for i, d := range demands {
		all[i] = d
	}
	p.Launcher.Provision(ctx, p.run.NewSession(), nil, all)
}

func (d *demand) Scope() state.Scope { return state.Scope{Pools: []string{d.Pool}} }

func (d *demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	d.history = turn.History
	rest := d.Demand
	rest.Count += turn.Shortfall - d.asked
	if rest.Count <= 0 {
		return nil, state.Reason{}, nil
	}
	rest.Allocations, rest.History = []state.Allocation{{Count: rest.Count}}, provisioning.History{}
	rest.History.Merge(d.History)
	rest.History.Merge(turn.History)
	l, why := turn.Planner.Next(turn.Txn, rest)
	if l == nil {
		return nil, why, nil
	}
	l.ClaimTemplate.Move = d.move
	return l, why, d.pass.fence(turn.Txn)
}

func (d *demand) Opened(l *state.Launch) { d.asked += l.Call.Count }

func (d *demand) Finish(_ *state.Txn, why state.Reason) { d.why = why }

func (d *demand) Postpone() {
	d.why = state.Reasonf(state.PassFailed, "its launch could not be stored, and is tried again: see the log of the pods function").WithBackoff()
}
