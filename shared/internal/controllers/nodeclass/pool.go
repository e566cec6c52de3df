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

func (w *Worker) reconcilePool(ctx context.Context, run *reconcile.Run, name string) error {
	b, err := run.Books(ctx)
	if err != nil {
		return err
	}
	p := b.Pool(name)
	if p == nil {
		return nil
	}
	if !p.Static() {
		run.Wake(reconcile.Waiters, "")
	}
	if p.Deleting() && b.UsageOf(name).Idle() {
		last := p.Revision()
		b.BuryPool(p)
		if err := run.Commit(ctx, b); err != nil {
			return err
		}
		return discardRevisions(ctx, run, last)
	}
	if hash := p.Hash.Or(state.PoolHash(w.Hasher, &p.Spec)); hash != p.Hash {
		p.Hash = hash
		b.Put(p)
	}
	if p.CheckedBy < w.Hasher.Version && p.Checked != (state.Basis{}) {
		p.Checked = state.Basis{} // an older release could not give the machines our hashes
		b.Put(p)
	}
	b.ReviewPool(p)
	if b.NeedsCheck(p) && b.UsageOf(name).Idle() {
		p.Checked, p.CheckedBy, p.Tagged = b.BasisOf(p), w.Hasher.Version, b.TagTargets(p) // there is nothing to compare
		p.TagProblem = ""
		b.Put(p)
	}
	// What is written here goes by the launches that were open. One that began since would be missed.
	b.Check(b.UsageOf(name))
	if err := run.Commit(ctx, b); err != nil {
		return err
	}
	if p.Static() {
		run.Wake(reconcile.StaticPools, name)
	}
	if !b.NeedsCheck(p) {
		return nil
	}
	return w.check(ctx, run, b, p)
}

// errMovedOn ends a check that a newer edit has overtaken. That edit has its own.
var errMovedOn = errors.New("the pool or its class has changed again")

// check compares each of a pool's machines with the pool and its class, a page
// at a time. It writes only those whose verdict changes, so it can be run again.
func (w *Worker) check(ctx context.Context, run *reconcile.Run, b *state.Books, p *state.Pool) error {
	basis, targets := b.BasisOf(p), b.TagTargets(p)
	// A launch from before the edit may add machines behind us. Its closing wakes the pool.
	complete := !b.UsageOf(p.Name).Behind(basis)
	judge, retagger := provisioning.NewJudge(b.Config, p, w.Hasher), provisioning.NewRetagger(run.Deployment, b.Config, p)
	var changed []string
	retags := map[*provisioning.Retag][]string{}
	for c, err := range run.Store.Claims(ctx, p.Name) {
		if err == nil {
			err = Teach(ctx, run.Store, c, judge, retagger)
		}
		if err != nil {
			return err
		}
		if judge.Disagrees(c) {
			changed = append(changed, c.ID)
		}
		if retag := retagger.For(c); retag != nil {
			retags[retag] = append(retags[retag], c.ID)
		}
	}
	err := run.UpdateMachines(ctx, changed, func(now *state.Books, m state.Machine) error {
		current := now.Pool(p.Name)
		if current == nil || now.BasisOf(current) != basis {
			return errMovedOn
		}
		now.DependOn(current)
		if m.Claim != nil {
			judge.Pronounce(now, m.Claim)
		}
		return nil
	})
	if errors.Is(err, errMovedOn) {
		return nil
	} else if err != nil {
		return err
	}
	retagErr := w.retag(ctx, run, p.Name, retagger, retags)
	_, err = run.Update(ctx, nil, func(now *state.Books) error {
		if current := now.Pool(p.Name); complete && current != nil && now.BasisOf(current) == basis {
			if current.Checked, current.CheckedBy = basis, w.Hasher.Version; retagErr == nil {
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
func Teach(ctx context.Context, s *store.Store, c *state.Claim, judge *provisioning.Judge, retagger *provisioning.Retagger) error {
	ids := append(judge.Unknown(c), retagger.Unknown(c)...)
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
			return fmt.Errorf("revision %d of claim %s: %w", id.Generation, c.ID, store.ErrStale)
		}
		judge.Learn(revisions[id])
		retagger.Learn(revisions[id])
	}
	return nil
}

// retag applies tag edits in EC2, and only then notes that on the claims.
func (w *Worker) retag(ctx context.Context, run *reconcile.Run, pool string, retagger *provisioning.Retagger, machines map[*provisioning.Retag][]string) error {
	var errs []error
	for _, retag := range retagger.All() {
		err := retag.Refused
		if err == nil {
			err = w.Cloud.Retag(ctx, machines[retag], retag.Set, retag.Remove)
		}
		if err == nil {
			err = run.UpdateMachines(ctx, machines[retag], func(b *state.Books, m state.Machine) error {
				retag.Note(b, m.Claim, b.Pool(pool))
				return nil
			})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
