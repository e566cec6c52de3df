// Package standby keeps a pool's standby machines at their count, and tags those that requests have adopted.
package standby

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/move"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reconcile ends the standby machines that the named pools no longer want, and returns what they need launched.
func Reconcile(ctx context.Context, run *reconcile.Run, names []string) (demands []launch.Demand) {
	run.ReconcileEach(ctx, reconcile.Standbys, names, func(name string) error {
		d := &demand{run: run, pool: name}
		tx, err := run.Store.Begin(ctx, d.Scope())
		if err != nil {
			return err
		}
		pool := tx.Pool(name)
		if pool == nil || !tx.NeedsStandbyUpdate(pool) {
			return tx.Err()
		}
		if _, err := move.Reconcile(ctx, run, tx, move.Replicas{Pool: name, Owner: state.OwnedByStandby}); err != nil {
			return err
		}
		demands = append(demands, d)
		return nil
	})
	return demands
}

// demand is one pool's standby. It implements launch.Demand.
type demand struct {
	run  *reconcile.Run
	pool string
}

func (d *demand) Scope() state.Scope { return state.Scope{Pools: []string{d.pool}} }

func (d *demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	tx := turn.Txn
	pool := tx.Pool(d.pool)
	if pool == nil || len(turn.Calls) > 0 || tx.StandbyMissing(pool) <= 0 {
		return nil, state.Reason{}, nil
	}
	if why := tx.UsageOf(d.pool).Standby.Blocked; tx.Now.Before(why.RetryAt) {
		return nil, why, nil
	}
	l, why := turn.Planner.NextStandby(tx, pool, turn.History)
	return l, why, nil
}

func (*demand) Opened(*state.Launch) {}

func (d *demand) Finish(tx *state.Txn, why state.Reason) {
	if pool := tx.Pool(d.pool); pool != nil {
		tx.SetStandbyBlocked(pool, why)
		if at := tx.UsageOf(d.pool).Standby.Blocked.RetryAt; !at.IsZero() {
			d.run.RequeueAt(reconcile.Standbys, d.pool, at)
		}
	}
}

func (d *demand) Postpone() { d.run.RequeueWithBackoff(reconcile.Standbys, d.pool) }
