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

const drainsPerChange = 60

// Controller reconciles static pools.
type Controller struct{ Launcher *launch.Launcher }

// Reconcile moves a static pool toward its count, and on with its roll.
func (c *Controller) Reconcile(ctx context.Context, run *reconcile.Run, name string) error {
	r := &reconciler{Session: reconcile.Session{Run: run}, launcher: c.Launcher}
	return r.reconcile(ctx, name)
}

type reconciler struct {
	reconcile.Session
	launcher *launch.Launcher
}

func (r *reconciler) reconcile(ctx context.Context, name string) error {
	return r.Do(ctx, func() error {
		if pool := r.Txn.Pool(name); pool == nil || !r.Txn.NeedsScalingOrRoll(pool) {
			return nil
		}
		why, err := r.launcher.Provision(ctx, &r.Session, func(p *provisioning.Planner, history provisioning.History) (*state.Launch, state.Reason, error) {
			return r.drainThenPlan(ctx, name, p, history)
		})
		if err != nil || r.Txn.Pool(name) == nil {
			return err
		}
		if u := r.Txn.UsageOf(name); why.Code == provisioning.LimitReached && u.Machines > u.Active {
			why = state.Reason{} // the room is on its way
		}
		r.Txn.SetBlocked(r.Txn.Pool(name), why)
		if err := r.Commit(ctx, r.Txn); err != nil || reconcile.NearDeadline(ctx) {
			return err
		}
		r.RequeueAt(reconcile.StaticPools, name, why.RetryAt) // all else is done, or waits for an event
		return nil
	})
}

// drainThenPlan ends what is to be ended, then plans a launch. The claims are read
// after the usage, whose version therefore vouches for them at each commit.
func (r *reconciler) drainThenPlan(ctx context.Context, name string, p *provisioning.Planner, history provisioning.History) (*state.Launch, state.Reason, error) {
	tx := r.Txn
	pool := tx.Pool(name)
	if pool == nil || !pool.Static() {
		return nil, state.Reason{}, nil
	}
	claims, err := store.Collect(r.Store.Claims(ctx, name))
	if err != nil {
		return nil, state.Reason{}, err
	}
	s := disruption.PlanStaticPool(tx, pool, claims)
	for ; len(s.Drain) > 0; s = disruption.PlanStaticPool(tx, pool, claims) {
		if err := r.drain(ctx, pool, s.Drain); err != nil {
			return nil, state.Reason{}, err
		}
	}
	if len(s.Launch) == 0 {
		return nil, s.Blocked, nil
	}
	if why := tx.UsageOf(name).Blocked; tx.Now.Before(why.RetryAt) {
		return nil, why, nil
	}
	l, why := p.NextStatic(tx, pool, s, history)
	return l, why, nil
}

func (r *reconciler) drain(ctx context.Context, pool *state.Pool, candidates []disruption.Candidate) error {
	for chunk := range slices.Chunk(candidates, drainsPerChange) {
		for _, e := range chunk {
			r.Txn.Drain(e.Claim, e.Reason, e.Message)
		}
		r.Txn.DependOn(pool)
		if err := r.Commit(ctx, r.Txn); err != nil {
			return err
		}
	}
	return nil
}
