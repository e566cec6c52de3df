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
	reconcile.Janitor
}

// Worker is the sweep function. It is not safe for concurrent use.
type Worker struct {
	Cloud   Cloud
	Hasher  specdiff.Hasher
	catalog catalog.Cache
}

// Sweep runs once. Its parts are independent, so one that fails does not stop the rest.
func (w *Worker) Sweep(ctx context.Context, run *reconcile.Run) error {
	b, err := run.Books(ctx)
	if err != nil {
		return err
	}
	w.wakeOwners(run, b)
	err = errors.Join(wakeDue(ctx, run, b.Now), run.SendWakes(ctx), resend(ctx, run, b.Now))

	beat := b.Heartbeat
	if beat.Swept = b.Now; b.Now.Sub(beat.Compared) >= compareEvery {
		var compareErr error
		if beat.Unknown, compareErr = w.compare(ctx, run, beat.Unknown); compareErr == nil {
			beat.Compared = b.Now
		}
		err = errors.Join(err, compareErr, w.collectTemplates(ctx, run), w.collectProfiles(ctx, run))
	}
	b.Put(&beat)
	if beatErr := run.Commit(ctx, b); !errors.Is(beatErr, store.ErrStale) { // stale: another sweep has beaten
		err = errors.Join(err, beatErr)
	}
	return err
}

// wakeOwners needs no index: classes, pools and usage are in the configuration.
func (w *Worker) wakeOwners(run *reconcile.Run, b *state.Books) {
	for _, c := range b.AllClasses() {
		if !c.Ready() || b.Now.Sub(c.Resolved) >= resolveEvery || c.Hash != c.Hash.Or(state.ClassHash(w.Hasher, &c.Spec)) {
			run.Wake(reconcile.Classes, c.Name)
		}
	}
	for _, p := range b.AllPools() {
		if b.PoolLags(p) || p.CheckedBy < w.Hasher.Version || p.Hash != p.Hash.Or(state.PoolHash(w.Hasher, &p.Spec)) {
			run.Wake(reconcile.Pools, p.Name)
		}
		if b.Unsteady(p) {
			run.Wake(reconcile.StaticPools, p.Name)
		}
	}
	run.Wake(reconcile.Waiters, "")
}

// wakeDue looks a Horizon ahead, so that a deadline is kept to the second and not to the minute.
func wakeDue(ctx context.Context, run *reconcile.Run, now time.Time) error {
	var errs []error
	for _, kind := range []struct {
		shard   store.Shard
		subject reconcile.Subject
	}{{store.DueLaunches, reconcile.Launches}, {store.DueRequests, reconcile.Requests}, {store.DueClaims, reconcile.Claims}} {
		due, err := run.Store.Due(ctx, kind.shard, now.Add(reconcile.Horizon))
		errs = append(errs, err)
		for _, a := range due {
			run.WakeAt(kind.subject, a.Name, a.At)
		}
	}
	return errors.Join(errs...)
}

// resend publishes the events whose worker did not.
func resend(ctx context.Context, run *reconcile.Run, now time.Time) error {
	due, err := run.Store.Due(ctx, store.DueJournals, now)
	if err != nil {
		return err
	}
	var ids []string
	for _, a := range due {
		ids = append(ids, a.Name)
	}
	slices.Sort(ids)
	for chunk := range slices.Chunk(ids, 25) {
		if reconcile.Hurried(ctx) {
			return reconcile.ErrOutOfTime
		}
		stored, err := run.Store.JournalsByID(ctx, chunk...)
		if err != nil {
			return err
		}
		journals := make([]*state.Journal, len(chunk))
		for i, id := range chunk {
			if journals[i] = stored[id]; journals[i] == nil {
				journals[i] = &state.Journal{ID: id} // it has expired, and only its marker is left
			}
		}
		if err := run.PublishJournals(ctx, journals); err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
	}
	return nil
}
