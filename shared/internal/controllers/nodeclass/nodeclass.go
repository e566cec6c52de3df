// Package nodeclass keeps classes resolved against the account, and finishes their deletion.
package nodeclass

import (
	"context"
	"errors"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Controller reconciles classes.
type Controller struct {
	Cloud    reconcile.ResourceDeleter
	Resolver resolve.Resolver
	Hasher   specdiff.Hasher
}

// Reconcile resolves one class, or takes its deletion further.
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, name string) error {
	tx, err := run.Store.Begin(ctx, state.Scope{Classes: []string{name}})
	if err != nil {
		return err
	}
	c := tx.ClassRecord(name)
	if err := run.DiscardObsolete(ctx, tx, c, &c.ObjectMeta); err != nil {
		return err
	}
	switch {
	case tx.Class(name) == nil:
		return nil
	case c.Deleting():
		return ctl.deleteClass(ctx, run, tx, c)
	case tx.Freeze().Active(tx.Now):
		return nil // resolving would create again what the teardown removes
	default:
		freeBefore := freePlaces(c)
		transientErr := ctl.Resolver.Update(ctx, tx, c, ctl.Hasher)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
		if freePlaces(c) > freeBefore {
			run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
		}
		return errors.Join(transientErr, drainEndingBlocks(ctx, run, tx, c))
	}
}
