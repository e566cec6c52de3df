// Package resync is the safety net. Each minute it finds what is due and hands it
// to the queues, and every ten minutes it compares EC2 with the table.
package resync

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The periods fall half a minute short, so that a sweep which runs a little early does not skip its turn.
const (
	resolveEvery = 5*time.Minute - 30*time.Second
	compareEvery = 10*time.Minute - 30*time.Second
)

// Cloud is what the sweep needs of EC2 and IAM. It lists only what the deployment owns.
type Cloud interface {
	reconcile.Terminator
	// Owned lists the instances that are not terminated or on their way there.
	Owned(ctx context.Context) ([]compute.Instance, error)
	reconcile.ResourceDeleter
}

// Worker is the sweep function. It is not safe for concurrent use.
type Worker struct {
	Cloud   Cloud
	Hasher  specdiff.Hasher
	catalog catalog.Cache
}

// Sweep runs once. Its parts are independent, so one that fails does not stop the rest.
func (w *Worker) Sweep(ctx context.Context, run *reconcile.Run) error {
	tx, err := run.Begin(ctx)
	if err != nil {
		return err
	}
	w.wakeOwners(run, tx)
	err = errors.Join(wakeDue(ctx, run, tx.Now), run.SendRequeues(ctx), resend(ctx, run, tx.Now))

	beat := tx.Heartbeat
	if beat.Swept = tx.Now; tx.Now.Sub(beat.Compared) >= compareEvery {
		var compareErr error
		if beat.Unknown, compareErr = w.compare(ctx, run, beat.Unknown); compareErr == nil {
			beat.Compared = tx.Now
		}
		err = errors.Join(err, compareErr, w.collectTemplates(ctx, run), w.collectProfiles(ctx, run))
	}
	tx.Put(&beat)
	if beatErr := run.Commit(ctx, tx); !errors.Is(beatErr, store.ErrConflict) { // stale: another sweep has beaten
		err = errors.Join(err, beatErr)
	}
	return err
}

// wakeOwners needs no index: classes, pools and usage are in the configuration.
func (w *Worker) wakeOwners(run *reconcile.Run, tx *state.Txn) {
	for _, c := range tx.AllClasses() {
		if !c.Ready() || tx.Now.Sub(c.Resolved) >= resolveEvery || c.Hash != c.Hash.Or(state.ClassHash(w.Hasher, &c.Spec)) {
			run.Requeue(reconcile.Classes, c.Name)
		}
	}
	for _, p := range tx.AllPools() {
		if tx.PoolNeedsReconcile(p) || p.CheckedBy < w.Hasher.Version || p.Hash != p.Hash.Or(state.PoolHash(w.Hasher, &p.Spec)) {
			run.Requeue(reconcile.Pools, p.Name)
		}
		if tx.NeedsScalingOrRoll(p) {
			run.Requeue(reconcile.StaticPools, p.Name)
		}
	}
	run.Requeue(reconcile.PendingRequests, "")
}

// wakeDue looks a Horizon ahead, so that a deadline is kept to the second and not to the minute.
func wakeDue(ctx context.Context, run *reconcile.Run, now time.Time) error {
	var errs []error
	for _, kind := range []struct {
		shard   store.Shard
		subject reconcile.Subject
	}{{store.DueLaunches, reconcile.Launches}, {store.DueRequests, reconcile.Requests}, {store.DueClaims, reconcile.Claims}} {
		due, err := run.Store.Due(ctx, kind.shard, now.Add(reconcile.MaxRequeueDelay))
		errs = append(errs, err)
		for _, a := range due {
			run.RequeueAt(kind.subject, a.Name, a.At)
		}
	}
	return errors.Join(errs...)
}

// resend publishes the events whose worker did not.
func resend(ctx context.Context, run *reconcile.Run, now time.Time) error {
	due, err := run.Store.Due(ctx, store.DueOutbox, now)
	if err != nil {
		return err
	}
	var ids []string
	for _, a := range due {
		ids = append(ids, a.Name)
	}
	slices.Sort(ids)
	for chunk := range slices.Chunk(ids, 25) {
		if reconcile.NearDeadline(ctx) {
			return reconcile.ErrOutOfTime
		}
		stored, err := run.Store.EventBatchesByID(ctx, chunk...)
		if err != nil {
			return err
		}
		batches := make([]*state.EventBatch, len(chunk))
		for i, id := range chunk {
			if batches[i] = stored[id]; batches[i] == nil {
				batches[i] = &state.EventBatch{ID: id} // it has expired, and only its marker is left
			}
		}
		if err := run.PublishBatches(ctx, batches); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}
