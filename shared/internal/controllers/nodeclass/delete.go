package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// deleteClass takes a deletion as far as it can go. Every step can be repeated.
func (ctl *Controller) deleteClass(ctx context.Context, run *reconcile.Run, tx *state.Txn, c *state.Class) error {
	// A launch may check its pool and not its class, so every pool must acknowledge the deletion first. After that, no new launch uses the class.
	if err := markPools(ctx, run, c.Name); err != nil {
		return err
	}
	if err := tx.Prefetch(state.Scope{All: true}); err != nil {
		return err
	}
	holders := slices.DeleteFunc(tx.AllPools(), func(p *state.Pool) bool { return !tx.UsageOf(p.Name).NeedsClass(c.Name) })
	if len(holders) > 0 {
		blockers, err := describeHolders(ctx, run.Store, tx, c, holders)
		if err != nil {
			return err
		}
		transientErr := ctl.Resolver.UpdateReservations(ctx, tx, c)
		if err := setTerminating(ctx, run, tx, c, "WaitingOnNodeClaimTermination", blockers); err != nil {
			return err
		}
		return errors.Join(transientErr, drainEndingBlocks(ctx, run, tx, c))
	}
	if !c.Purging {
		c.Purging = true
		tx.Put(c)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
	}
	if err := ctl.purge(ctx, run, c); err != nil {
		return errors.Join(err, setTerminating(ctx, run, tx, c, "CleanupFailed", err.Error()+"; it is tried again every minute"))
	}
	tx.FinalizeClass(c)
	if err := run.Commit(ctx, tx); err != nil {
		return err
	}
	return run.DiscardObsolete(ctx, tx, c, &c.ObjectMeta)
}

func (ctl *Controller) purge(ctx context.Context, run *reconcile.Run, c *state.Class) error {
	_, err := reconcile.DeleteAll(ctx, c.Name, ctl.Cloud.Templates, ctl.Cloud.DeleteTemplate)
	if err == nil && c.HadRole {
		_, err = reconcile.DeleteAll(ctx, c.UID, run.DeletableProfiles(ctl.Cloud), ctl.Cloud.DeleteProfile)
	}
	return err
}

func setTerminating(ctx context.Context, run *reconcile.Run, tx *state.Txn, c *state.Class, reason, message string) error {
	if old := c.Status.Conditions.Get(api.Terminating); old.Reason == reason && old.Message == message {
		return run.Commit(ctx, tx)
	}
	terminating := api.Condition{Type: api.Terminating, Status: api.True, Reason: reason, Message: message}
	c.Status.Conditions = condition.Set(c.Status.Conditions, terminating, c.Generation, tx.Now)
	tx.Put(c)
	return run.Commit(ctx, tx)
}

func describeHolders(ctx context.Context, s *store.Store, tx *state.Txn, c *state.Class, holders []*state.Pool) (string, error) {
	const mostNamed = 20
	var pools, ids []string
	machines := 0
	for _, p := range holders {
		pools, machines = append(pools, p.Name), machines+tx.UsageOf(p.Name).Classes[c.Name]
	}
	if machines == 0 {
		return "waiting for an open launch in pool " + strings.Join(pools, ", "), nil
	}
	for claim, err := range s.Claims(ctx, pools...) {
		if err != nil {
			return "", err
		}
		if len(ids) == mostNamed {
			ids = append(ids, "...")
			break
		}
		if claim.Class() == c.Name {
			ids = append(ids, claim.ID)
		}
	}
	return fmt.Sprintf("waiting for %s (%s) in pool %s: delete their requests, or the pool if it is static",
		plural.Count(machines, "machine"), strings.Join(ids, ", "), strings.Join(pools, ", ")), nil
}

func markPools(ctx context.Context, run *reconcile.Run, class string) error {
	tx, err := run.Store.Begin(ctx, state.Scope{})
	if err != nil {
		return err
	}
	for _, p := range tx.PoolsOf(class) {
		tx.UpdatePoolStatus(p)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
	}
	return tx.Err()
}
