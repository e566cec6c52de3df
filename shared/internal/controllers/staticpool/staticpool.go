// Package staticpool keeps a pool with replicas at its count, and rolls its drifted machines.
package staticpool

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/move"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reconcile starts and advances the named pools' moves, and returns what they need launched.
func Reconcile(ctx context.Context, session *reconcile.Session, names []string) (demands []launch.Demand) {
	session.ReconcileEach(ctx, reconcile.StaticPools, names, func(name string) error {
		d := &demand{run: session.Run, pool: name}
		tx, err := session.Store.Begin(ctx, d.Scope())
		if err != nil {
			return err
		}
		pool := tx.Pool(name)
		if pool == nil || !tx.NeedsScalingOrRoll(pool) {
			return nil
		}
		if d.requeueAt, err = move.Reconcile(ctx, session.Run, tx, move.Replicas{Pool: name, Owner: state.OwnedByStaticPool}); err != nil {
			return err
		}
		demands = append(demands, d)
		return nil
	})
	return demands
}

// demand is one static pool. It implements launch.Demand.
type demand struct {
	run  *reconcile.Run
	pool string
	// requeueAt is when the passing of time could let a move go on.
	requeueAt time.Time
}

func (d *demand) Scope() state.Scope { return state.Scope{Pools: []string{d.pool}} }

func (d *demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	tx, u := turn.Txn, turn.Txn.UsageOf(d.pool)
	pool := tx.Pool(d.pool)
	if pool == nil || len(turn.Calls) > 0 || u.Staying() >= pool.Replicas() {
		return nil, state.Reason{}, nil
	}
	if tx.Now.Before(u.Blocked.RetryAt) {
		return nil, u.Blocked, nil
	}
	l, why := turn.Planner.NextStatic(tx, pool, turn.History)
	return l, why, nil
}

func (*demand) Opened(*state.Launch) {}

func (d *demand) Finish(tx *state.Txn, why state.Reason) {
	pool, u := tx.Pool(d.pool), tx.UsageOf(d.pool)
	if pool == nil {
		return
	}
	if why.Code == provisioning.LimitReached && u.Machines > u.Active {
		why = state.Reason{} // a draining machine is about to free the headroom
	}
	if queue := u.Blocked.Limits[0]; why.Limits != u.Blocked.Limits && queue != "" && queue != d.pool {
		d.run.Requeue(reconcile.PendingRequests, queue) // it leaves a quota's queue
	}
	if why.Code != u.Blocked.Code && len(u.Static.Moves) > 0 {
		d.requeueAt = tx.Now // a forced move may have to go on without its replacement
	}
	tx.SetBlocked(pool, why)
	if at := u.Blocked.RetryAt; !at.IsZero() && (d.requeueAt.IsZero() || at.Before(d.requeueAt)) {
		d.requeueAt = at
	}
	d.run.RequeueAt(reconcile.StaticPools, d.pool, d.requeueAt) // all else is done, or waits for an event
}

func (d *demand) Postpone() { d.run.RequeueWithBackoff(reconcile.StaticPools, d.pool) }
