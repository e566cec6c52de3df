// Package nodepool keeps pools' status and hashes, checks their machines for drift, and finishes their deletion.
package nodepool

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the controller needs of EC2.
type Cloud interface {
	Retag(ctx context.Context, ids []string, set tags.Set, remove []string) error
}

// Controller reconciles pools.
type Controller struct {
	Cloud  Cloud
	Hasher specdiff.Hasher
}

// Outdated returns the pools that a change of one of the classes has left with work to do.
func Outdated(ctx context.Context, run *reconcile.Run, classes []string) ([]string, error) {
	tx, err := run.Store.Begin(ctx, state.Scope{Classes: classes, AnyPool: true})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, p := range tx.PoolsOf(classes...) {
		if tx.PoolNeedsReconcile(p) {
			names = append(names, p.Name)
		}
	}
	return names, tx.Err()
}

// Reconcile brings one pool up to date with its spec and its class.
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, name string) error {
	tx, err := run.Store.Begin(ctx, state.Scope{Pools: []string{name}})
	if err != nil {
		return err
	}
	p := tx.PoolRecord(name)
	if err := run.DiscardObsolete(ctx, tx, p, &p.ObjectMeta); err != nil || tx.Pool(name) == nil {
		return err
	}
	if class := tx.Class(p.ClassName()); class != nil && !class.Ready() && p.Checked.Pool != p.Revision() {
		run.Requeue(reconcile.Classes, class.Name) // its trial launch goes by its pools
	}
	if !p.Static() {
		run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
	}
	if tx.UsageOf(name).Contention == state.Contended {
		run.Requeue(reconcile.PendingRequests, name)
	}
	if p.Deleting() && tx.UsageOf(name).Idle() {
		tx.FinalizePool(p)
		if err := run.Commit(ctx, tx); err != nil {
			return err
		}
		return run.DiscardObsolete(ctx, tx, p, &p.ObjectMeta)
	}
	if hash := p.Hash.Or(state.PoolHash(ctl.Hasher, &p.Spec)); hash != p.Hash {
		p.Hash = hash
		tx.Put(p)
	}
	if p.CheckedBy < ctl.Hasher.Version && p.Checked != (state.ConfigVersion{}) {
		p.Checked = state.ConfigVersion{} // an older release could not give the machines our hashes
		tx.Put(p)
	}
	tx.UpdatePoolStatus(p)
	if tx.NeedsDriftCheck(p) && tx.UsageOf(name).Idle() {
		p.Checked, p.CheckedBy, p.Tagged = tx.ConfigVersionOf(p), ctl.Hasher.Version, tx.TagTargets(p) // there is nothing to compare
		p.TagProblem = ""
		tx.Put(p)
	}
	// Check the usage's version: what is written here assumes that no launch has been opened since it was read.
	tx.Check(tx.UsageOf(name))
	tx.DependOn(p)
	if err := run.Commit(ctx, tx); err != nil {
		return err
	}
	if p.Static() {
		run.Requeue(reconcile.StaticPools, name)
	}
	if tx.NeedsStandbyUpdate(p) {
		run.Requeue(reconcile.Standbys, name)
	}
	if !tx.NeedsDriftCheck(p) {
		return nil
	}
	return ctl.checkDrift(ctx, run, tx, p)
}
