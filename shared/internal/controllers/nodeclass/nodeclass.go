// Package nodeclass serves the nodeclass queue: it stores classes and pools,
// keeps their status and hashes, compares machines with them, and cleans up.
package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclaim"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the nodeclass function needs besides resolution. It lists only what the deployment owns.
type Cloud interface {
	Retag(ctx context.Context, ids []string, set tags.Set, remove []string) error
	reconcile.ResourceDeleter
}

// Controller is the nodeclass function.
type Controller struct {
	Cloud    Cloud
	Resolver resolve.Resolver
	Hasher   specdiff.Hasher
}

// Handle serves one batch. A message is done once its manifests are stored: what follows from them stays due until it succeeds.
func (w *Controller) Handle(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	classes, pools := inbox.Names(messages, reconcile.Classes), inbox.Names(messages, reconcile.Pools)
	for _, m := range messages {
		for _, ref := range w.store(ctx, run, m) {
			if ref.Kind == api.KindNodeClass && !slices.Contains(classes, ref.Name) {
				classes = append(classes, ref.Name)
			} else if ref.Kind == api.KindNodePool && !slices.Contains(pools, ref.Name) {
				pools = append(pools, ref.Name)
			}
		}
	}
	nodeclaim.HandleSignalsAndDeletes(ctx, run, messages, false)

	for _, name := range classes {
		w.attempt(ctx, run, reconcile.Classes, name, w.reconcileClass)
	}
	if len(classes) > 0 {
		pools = withLagging(ctx, run, pools)
	}
	for _, name := range pools {
		w.attempt(ctx, run, reconcile.Pools, name, w.reconcilePool)
	}
}

func (w *Controller) attempt(ctx context.Context, run *reconcile.Run, subject reconcile.Subject, name string, do func(context.Context, *reconcile.Run, string) error) {
	err := reconcile.ErrOutOfTime
	if !reconcile.NearDeadline(ctx) {
		err = run.RetryOnConflict(ctx, func() error { return do(ctx, run, name) })
	}
	if err != nil {
		run.Log.WarnContext(ctx, "will be tried again", "subject", subject, "name", name, "error", err)
		run.RequeueAt(subject, name, time.Now().Add(run.Backoff()))
	}
}

// withLagging adds the pools that a change of their class has left behind.
func withLagging(ctx context.Context, run *reconcile.Run, pools []string) []string {
	tx, err := run.Begin(ctx)
	if err != nil {
		run.Log.WarnContext(ctx, "pools left to the sweep", "error", err)
		return pools
	}
	for _, p := range tx.AllPools() {
		if tx.PoolNeedsReconcile(p) && !slices.Contains(pools, p.Name) {
			pools = append(pools, p.Name)
		}
	}
	return pools
}

// manifestsPerChange leaves room in a transaction for each one's revision.
const manifestsPerChange = 20

// store applies a message's classes, pools and their Deletes, and returns what they name.
func (w *Controller) store(ctx context.Context, run *reconcile.Run, m *inbox.Message) (refs []api.Ref) {
	for chunk := range slices.Chunk(m.Documents, manifestsPerChange) {
		_, err := run.Update(ctx, nil, func(tx *state.Txn) error {
			if err := admit(tx, m); err != nil {
				return err
			}
			for _, doc := range chunk {
				if err := Apply(tx, doc, state.ApplyOptions{Sent: m.Sent, UID: run.NewID()}, w.Hasher); err != nil {
					return err
				}
			}
			return nil
		})
		if errors.Is(err, state.ErrPoolMode) {
			m.Reject(err)
		}
		if m.Fail(err); err != nil {
			break
		}
		for _, doc := range chunk {
			if d, ok := doc.Manifest.(*api.Delete); ok {
				refs = append(refs, d.Target)
			} else {
				refs = append(refs, doc.Manifest.Ref())
			}
		}
	}
	return refs
}

// admit checks the whole message, so that none of it takes effect if any is refused.
func admit(tx *state.Txn, m *inbox.Message) error {
	for _, doc := range m.Documents {
		if pool, ok := doc.Manifest.(*api.NodePool); ok {
			if err := tx.AdmitPool(pool, m.Sent); err != nil {
				return fmt.Errorf("%s: %w", pool.Ref(), err)
			}
		}
	}
	return nil
}

// Apply enters a class, a pool or a Delete of either in the books. It passes over other manifests.
func Apply(tx *state.Txn, doc manifest.Document, a state.ApplyOptions, hasher specdiff.Hasher) error {
	for _, warning := range doc.Warnings {
		a.Warnings = append(a.Warnings, warning.Field+": "+warning.Message)
	}
	switch m := doc.Manifest.(type) {
	case *api.EC2NodeClass:
		a.Hash = state.ClassHash(hasher, &m.Spec)
		tx.ApplyClass(m, a)
	case *api.NodePool:
		a.Hash = state.PoolHash(hasher, &m.Spec)
		if err := tx.ApplyPool(m, a); err != nil {
			return fmt.Errorf("%s: %w", m.Ref(), err)
		}
	case *api.Delete:
		switch m.Target.Kind {
		case api.KindNodeClass:
			tx.DeleteClass(m.Target.Name, a.Sent)
		case api.KindNodePool:
			tx.DeletePool(m.Target.Name, a.Sent)
		}
	}
	return nil
}
