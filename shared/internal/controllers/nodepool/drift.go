package nodepool

import (
	"context"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drift"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// errSuperseded ends a check that a newer edit has overtaken. That edit starts a check of its own.
var errSuperseded = errors.New("the pool or its class has changed again")

// checkDrift compares each of a pool's machines with the pool and its class, a page
// at a time. It writes only those whose drift changes, so it can be run again.
func (ctl *Controller) checkDrift(ctx context.Context, run *reconcile.Run, tx *state.Txn, p *state.Pool) error {
	version, targets := tx.ConfigVersionOf(p), tx.TagTargets(p)
	// A launch from before the edit may add machines to pages that have been checked. Closing it requeues the pool.
	complete := !tx.UsageOf(p.Name).HasStaleLaunch(version)
	detector, retagger := drift.NewDetector(tx.Snapshot, p, ctl.Hasher), drift.NewRetagger(run.Deployment, tx.Snapshot, p)
	var changed []string
	compared := 0
	retags := map[*drift.Retag][]string{}
	for c, err := range run.Store.Claims(ctx, p.Name) {
		if err == nil {
			err = drift.LoadRevisions(c, run.Store.RevisionLoader(ctx), detector, retagger)
		}
		if err != nil {
			return err
		}
		compared++
		if detector.NeedsUpdate(c) {
			changed = append(changed, c.ID)
		}
		if detector.ReservationGone(c) {
			run.Requeue(reconcile.ClaimsToVerify, c.ID) // only EC2 knows whether it has lapsed, or is just no longer selected
		}
		if retag := retagger.For(c); retag != nil {
			retags[retag] = append(retags[retag], c.ID)
		}
	}
	// A claim that a query has shown cannot be found by its id while its transaction is only partly visible, or once it has gone.
	unfound := false
	err := run.UpdateClaims(ctx, changed, func(latest *state.Txn, m state.ClaimLookup) error {
		current := latest.Pool(p.Name)
		if current == nil || latest.ConfigVersionOf(current) != version {
			return errSuperseded
		}
		latest.DependOn(current)
		if m.Claim != nil {
			detector.Apply(latest, m.Claim)
		}
		unfound = unfound || m.Claim == nil
		return nil
	})
	if errors.Is(err, errSuperseded) {
		return nil
	} else if err != nil {
		return err
	}
	retagErr := ctl.retag(ctx, run, p.Name, retagger, retags)
	err = run.Update(ctx, state.Scope{Pools: []string{p.Name}}, func(latest *state.Txn) error {
		if unfound || compared < min(tx.UsageOf(p.Name).Machines, latest.UsageOf(p.Name).Machines) {
			// The transaction that counted a machine may have been only partly visible.
			run.Log.WarnContext(ctx, "a pool's machines will be compared again, as some were not found", "pool", p.Name, "found", compared)
			run.RequeueWithBackoff(reconcile.Pools, p.Name)
			return nil
		}
		if current := latest.Pool(p.Name); complete && current != nil && latest.ConfigVersionOf(current) == version {
			current.Checked, current.CheckedBy = version, ctl.Hasher.Version
			if retagErr == nil {
				current.Tagged, current.TagProblem = targets, ""
			} else {
				current.TagProblem = fmt.Sprintf("%.500s", retagErr)
			}
			latest.Put(current)
			latest.DependOn(current)
		}
		return nil
	})
	return errors.Join(err, retagErr)
}

// retag applies tag edits in EC2, and only then notes that on the claims.
func (ctl *Controller) retag(ctx context.Context, run *reconcile.Run, pool string, retagger *drift.Retagger, machines map[*drift.Retag][]string) error {
	var errs []error
	for _, retag := range retagger.All() {
		err := retag.Refused
		if err == nil {
			err = ctl.Cloud.Retag(ctx, machines[retag], retag.Set, retag.Remove)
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
