// Package staticpool keeps a pool with replicas at its count, and rolls its drifted machines.
package staticpool

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const drainsPerCommit = 60

// Reconcile drains what the named pools no longer need, and returns what they need launched.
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
		if err := d.drain(ctx, tx, pool); err != nil {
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
	// drainDue is set if more machines became due for draining while the pool was launching.
	drainDue bool
}

// drain ends machines until none is left to end. The claims are read after the usage, so a change of any of them fails its version check.
func (d *demand) drain(ctx context.Context, tx *state.Txn, pool *state.Pool) error {
	for {
		command, err := d.plan(ctx, tx, pool)
		if err != nil {
			return err
		}
		if len(command.Drain) == 0 {
			return d.run.Commit(ctx, tx) // the index may have been rebuilt
		}
		// A claim and its event are about the same size, and a failed commit would spoil the transaction for the next.
		size := min(drainsPerCommit, max(store.SafeBytes/(2*state.SizeOf(command.Drain[0].Claim)), 1))
		for chunk := range slices.Chunk(command.Drain, size) {
			for _, c := range chunk {
				tx.Drain(c.Claim, c.Reason, c.Message)
			}
			tx.DependOn(pool)
			if err := d.run.Commit(ctx, tx); err != nil {
				return err
			}
		}
	}
}

func (d *demand) plan(ctx context.Context, tx *state.Txn, pool *state.Pool) (disruption.Command, error) {
	ids, all := disruption.ClaimsNeeded(tx, pool)
	claims, err := d.run.Store.ClaimsByID(ctx, ids)
	if err == nil && (all || !indexHolds(ids, claims)) {
		claims, err = store.Collect(d.run.Store.Claims(ctx, pool.Name))
		tx.RebuildIndex(pool.Name, claims)
	}
	if err != nil {
		return disruption.Command{}, err
	}
	return disruption.PlanStaticPool(tx, pool, claims), nil
}

// indexHolds is false if the index names a machine that has ended, as when that happened while its replacement was launching.
func indexHolds(ids []string, claims []*state.NodeClaim) bool {
	return len(claims) == len(ids) && !slices.ContainsFunc(claims, func(c *state.NodeClaim) bool { return !c.Active() })
}

func (d *demand) Scope() state.Scope { return state.Scope{Pools: []string{d.pool}} }

func (d *demand) Next(ctx context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	tx := turn.Txn
	pool := tx.Pool(d.pool)
	if pool == nil || !pool.Static() || len(turn.Calls) > 0 {
		return nil, state.Reason{}, nil
	}
	command, err := d.plan(ctx, tx, pool)
	d.drainDue = len(command.Drain) > 0
	if len(command.Launch) == 0 {
		return nil, command.Blocked, err
	}
	if why := tx.UsageOf(d.pool).Blocked; tx.Now.Before(why.RetryAt) {
		return nil, why, nil
	}
	l, why := turn.Planner.NextStatic(tx, pool, command, turn.History)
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
	tx.SetBlocked(pool, why)
	if d.drainDue {
		d.run.Requeue(reconcile.StaticPools, d.pool)
	} else {
		d.run.RequeueAt(reconcile.StaticPools, d.pool, u.Blocked.RetryAt) // all else is done, or waits for an event
	}
}

func (d *demand) Postpone() { d.run.RequeueWithBackoff(reconcile.StaticPools, d.pool) }
