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
func (d *desk) steer(ctx context.Context, name string) error {
	return d.retry(ctx, func() error {
		if pool := d.books.Pool(name); pool == nil || !d.books.Unsteady(pool) {
			return nil
		}
		why, err := d.pursue(ctx, func(p *provisioning.Planner, tried provisioning.Tried) (*state.Launch, state.Wait, error) {
			return d.nextMove(ctx, name, p, tried)
		})
		if err != nil || d.books.Pool(name) == nil {
			return err
		}
		if u := d.books.UsageOf(name); why.Reason == provisioning.LimitReached && u.Machines > u.Active {
			why = state.Wait{} // the room is on its way
		}
		d.books.Stall(d.books.Pool(name), why)
		if err := d.run.Commit(ctx, d.books); err != nil || reconcile.Hurried(ctx) {
			return err
		}
		d.run.WakeAt(reconcile.StaticPools, name, why.Until) // all else is done, or waits for an event
		return nil
	})
}

// nextMove ends what is to be ended, then plans a launch. The claims are read
// after the usage, whose version therefore vouches for them at each commit.
func (d *desk) nextMove(ctx context.Context, name string, p *provisioning.Planner, tried provisioning.Tried) (*state.Launch, state.Wait, error) {
	b := d.books
	pool := b.Pool(name)
	if pool == nil || !pool.Static() {
		return nil, state.Wait{}, nil
	}
	claims, err := store.Collect(d.run.Store.Claims(ctx, name))
	if err != nil {
		return nil, state.Wait{}, err
	}
	s := provisioning.Steer(b, pool, claims)
	for ; len(s.End) > 0; s = provisioning.Steer(b, pool, claims) {
		if err := d.end(ctx, pool, s.End); err != nil {
			return nil, state.Wait{}, err
		}
	}
	if len(s.Shares) == 0 {
		return nil, s.Wait, nil
	}
	if why := b.UsageOf(name).Wait; b.Now.Before(why.Until) {
		return nil, why, nil
	}
	l, why := p.NextStatic(b, pool, s, tried)
	return l, why, nil
}

func (d *desk) end(ctx context.Context, pool *state.Pool, endings []provisioning.Ending) error {
	for chunk := range slices.Chunk(endings, endingsPerChange) {
		for _, e := range chunk {
			d.books.End(e.Claim, e.Reason, e.Message)
		}
		d.books.DependOn(pool)
		if err := d.run.Commit(ctx, d.books); err != nil {
			return err
		}
	}
	return nil
}
