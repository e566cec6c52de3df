package request

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const endingsPerChange = 60

// steer moves a static pool toward its count, and on with its roll.
func (d *batch) steer(ctx context.Context, name string) error {
	return d.retry(ctx, func() error {
		if pool := d.tx.Pool(name); pool == nil || !d.tx.NeedsScalingOrRoll(pool) {
			return nil
		}
		why, err := d.provision(ctx, func(p *provisioning.Planner, tried provisioning.History) (*state.Launch, state.Reason, error) {
			return d.nextMove(ctx, name, p, tried)
		})
		if err != nil || d.tx.Pool(name) == nil {
			return err
		}
		if u := d.tx.UsageOf(name); why.Code == provisioning.LimitReached && u.Machines > u.Active {
			why = state.Reason{} // the room is on its way
		}
		d.tx.SetBlocked(d.tx.Pool(name), why)
		if err := d.run.Commit(ctx, d.tx); err != nil || reconcile.NearDeadline(ctx) {
			return err
		}
		d.run.RequeueAt(reconcile.StaticPools, name, why.RetryAt) // all else is done, or waits for an event
		return nil
	})
}

// nextMove ends what is to be ended, then plans a launch. The claims are read
// after the usage, whose version therefore vouches for them at each commit.
func (d *batch) nextMove(ctx context.Context, name string, p *provisioning.Planner, tried provisioning.History) (*state.Launch, state.Reason, error) {
	tx := d.tx
	pool := tx.Pool(name)
	if pool == nil || !pool.Static() {
		return nil, state.Reason{}, nil
	}
	claims, err := store.Collect(d.run.Store.Claims(ctx, name))
	if err != nil {
		return nil, state.Reason{}, err
	}
	s := provisioning.PlanStaticPool(tx, pool, claims)
	for ; len(s.Drain) > 0; s = provisioning.PlanStaticPool(tx, pool, claims) {
		if err := d.end(ctx, pool, s.Drain); err != nil {
			return nil, state.Reason{}, err
		}
	}
	if len(s.Launch) == 0 {
		return nil, s.Blocked, nil
	}
	if why := tx.UsageOf(name).Blocked; tx.Now.Before(why.RetryAt) {
		return nil, why, nil
	}
	l, why := p.NextStatic(tx, pool, s, tried)
	return l, why, nil
}

func (d *batch) end(ctx context.Context, pool *state.Pool, endings []provisioning.Candidate) error {
	for chunk := range slices.Chunk(endings, endingsPerChange) {
		for _, e := range chunk {
			d.tx.Drain(e.Claim, e.Reason, e.Message)
		}
		d.tx.DependOn(pool)
		if err := d.run.Commit(ctx, d.tx); err != nil {
			return err
		}
	}
	return nil
}
