package nodeclass

import (
	"context"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (w *Controller) reconcilePool(ctx context.Context, run *reconcile.Run, name string) error {
	tx, err := run.Begin(ctx)
	if err != nil {
		return err
	}
	p := tx.Pool(name)
	if p == nil {
		return nil
	}
	if !p.Static() {
		run.Requeue(reconcile.PendingRequests, "")
	}
	if p.Deleting() && tx.UsageOf(name).Idle() {
		last := p.Revision()
		tx.FinalizePool(p)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
		return discardRevisions(ctx, run, last)
	}
	if hash := p.Hash.Or(state.PoolHash(w.Hasher, &p.Spec)); hash != p.Hash {
		p.Hash = hash
		tx.Put(p)
	}
	if p.CheckedBy < w.Hasher.Version && p.Checked != (state.ConfigVersion{}) {
		p.Checked = state.ConfigVersion{} // an older release could not give the machines our hashes
		tx.Put(p)
	}
	tx.UpdatePoolStatus(p)
	if tx.NeedsDriftCheck(p) && tx.UsageOf(name).Idle() {
		p.Checked, p.CheckedBy, p.Tagged = tx.ConfigVersionOf(p), w.Hasher.Version, tx.TagTargets(p) // there is nothing to compare
		p.TagProblem = ""
		tx.Put(p)
	}
	// What is written here goes by the launches that were open. One that began since would be missed.
	tx.Check(tx.UsageOf(name))
	if err := run.Commit(ctx, tx); err != nil {
		return err
	}
	if p.Static() {
		run.Requeue(reconcile.StaticPools, name)
	}
	if !tx.NeedsDriftCheck(p) {
		return nil
	}
	return w.check(ctx, run, tx, p)
}

// errSuperseded ends a check that a newer edit has overtaken. That edit has its own.
var errSuperseded = errors.New("the pool or its class has changed again")

// check compares each of a pool's machines with the pool and its class, a page
// at a time. It writes only those whose verdict changes, so it can be run again.
func (w *Controller) check(ctx context.Context, run *reconcile.Run, tx *state.Txn, p *state.Pool) error {
	version, targets := tx.ConfigVersionOf(p), tx.TagTargets(p)
	// A launch from before the edit may add machines behind us. Its closing wakes the pool.
	complete := !tx.UsageOf(p.Name).HasStaleLaunch(version)
	detector, retagger := provisioning.NewDetector(tx.Snapshot, p, w.Hasher), provisioning.NewRetagger(run.Deployment, tx.Snapshot, p)
	var changed []string
	retags := map[*provisioning.Retag][]string{}
	for c, err := range run.Store.Claims(ctx, p.Name) {
		if err == nil {
			err = Teach(ctx, run.Store, c, detector, retagger)
		}
		if err != nil {
			return err
		}
		if detector.NeedsUpdate(c) {
			changed = append(changed, c.ID)
		}
		if retag := retagger.For(c); retag != nil {
			retags[retag] = append(retags[retag], c.ID)
		}
	}
	err := run.UpdateClaims(ctx, changed, func(now *state.Txn, m state.ClaimLookup) error {
		current := now.Pool(p.Name)
		if current == nil || now.ConfigVersionOf(current) != version {
			return errSuperseded
		}
		now.DependOn(current)
		if m.Claim != nil {
			detector.Apply(now, m.Claim)
		}
		return nil
	})
	if errors.Is(err, errSuperseded) {
		return nil
	} else if err != nil {
		return err
	}
	retagErr := w.retag(ctx, run, p.Name, retagger, retags)
	_, err = run.Update(ctx, nil, func(now *state.Txn) error {
		if current := now.Pool(p.Name); complete && current != nil && now.ConfigVersionOf(current) == version {
			if current.Checked, current.CheckedBy = version, w.Hasher.Version; retagErr == nil {
				current.Tagged, current.TagProblem = targets, ""
			} else {
				current.TagProblem = fmt.Sprintf("%.500s", retagErr)
			}
			now.Put(current)
		}
		return nil
	})
	return errors.Join(err, retagErr)
}

// Teach reads the revisions that a judge and a retagger still need for a claim.
func Teach(ctx context.Context, s *store.Store, c *state.NodeClaim, detector *provisioning.Detector, retagger *provisioning.Retagger) error {
	ids := append(detector.MissingRevisions(c), retagger.MissingRevisions(c)...)
	if len(ids) == 0 {
		return nil
	}
	revisions, err := s.Revisions(ctx, ids...)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if revisions[id] == nil {
			// Revisions go only after their machines, so the listing is out of date.
			return fmt.Errorf("revision %d of claim %s: %w", id.Generation, c.ID, store.ErrConflict)
		}
		detector.AddRevision(revisions[id])
		retagger.AddRevision(revisions[id])
	}
	return nil
}

// retag applies tag edits in EC2, and only then notes that on the claims.
func (w *Controller) retag(ctx context.Context, run *reconcile.Run, pool string, retagger *provisioning.Retagger, machines map[*provisioning.Retag][]string) error {
	var errs []error
	for _, retag := range retagger.All() {
		err := retag.Refused
		if err == nil {
			err = w.Cloud.Retag(ctx, machines[retag], retag.Set, retag.Remove)
		}
		if err == nil {
			err = run.UpdateClaims(ctx, machines[retag], func(tx *state.Txn, m state.ClaimLookup) error {
				retag.Record(tx, m.Claim, tx.Pool(pool))
				return nil
			})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
