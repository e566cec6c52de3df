// Package resync is the safety net under the requeues. Each minute it finds what is
// due and requeues it, and publishes the events that a worker left in the outbox.
package resync

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// resolveEvery falls half a minute short, so that a sweep which runs a little early does not skip its turn.
const resolveEvery = 5*time.Minute - 30*time.Second

// Run resyncs once, and returns how long the oldest pending request has waited. One part that fails does not stop the rest.
func Run(ctx context.Context, run *reconcile.Run, tx *state.Txn, hasher specdiff.Hasher) (longestWait time.Duration, _ error) {
	requeueClassesAndPools(run, tx, hasher)
	requeueQuotasAndStandbys(run, tx)
	run.RequeueCluster(reconcile.WholeCluster)
	if run.Deployment.Pods && tx.Takeover().Phase != state.NotTakenOver {
		run.Requeue(reconcile.Mirror, reconcile.WholeCluster)
	}
	pending, err := run.Store.AllPending(ctx)
	if len(pending) > 0 {
		longestWait = tx.Now.Sub(pending[0].Created)
		run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
	}
	return longestWait, errors.Join(err, requeueDue(ctx, run, tx.Now), run.SendRequeues(ctx), flushOutbox(ctx, run, tx.Now), prune(ctx, run, tx))
}

// requeueClassesAndPools needs no index: classes, pools and usage are in the configuration.
func requeueClassesAndPools(run *reconcile.Run, tx *state.Txn, hasher specdiff.Hasher) {
	for _, c := range tx.AllClasses() {
		// Others fill and free a reservation without any event, so a class that has one is resolved each minute.
		due := tx.Now.Sub(c.Resolved) >= resolveEvery || len(c.Status.CapacityReservations) > 0
		if due || !c.Ready() || tx.RunnersOutdated(c) || c.Hash != c.Hash.Or(state.ClassHash(hasher, &c.Spec)) {
			run.Requeue(reconcile.Classes, c.Name)
		}
	}
	classes, pools := tx.WithObsoleteRevisions()
	for _, name := range classes {
		run.Requeue(reconcile.Classes, name)
	}
	for _, name := range pools {
		run.Requeue(reconcile.Pools, name)
	}
	for _, p := range tx.AllPools() {
		if tx.PoolNeedsReconcile(p) || p.CheckedBy < hasher.Version || p.Hash != p.Hash.Or(state.PoolHash(hasher, &p.Spec)) {
			run.Requeue(reconcile.Pools, p.Name)
		}
		if tx.UsageOf(p.Name).Contention == state.Contended {
			run.Requeue(reconcile.PendingRequests, p.Name)
		}
		if tx.NeedsScalingOrRoll(p) {
			run.Requeue(reconcile.StaticPools, p.Name)
		}
	}
}

func requeueQuotasAndStandbys(run *reconcile.Run, tx *state.Txn) {
	for _, q := range tx.AllQuotas() {
		if tx.QuotaNeedsReconcile(q) {
			run.Requeue(reconcile.Quotas, q.Name)
		}
		run.RequeueWaitingFor(tx, q)
	}
	for _, p := range tx.AllPools() {
		if tx.NeedsStandbyUpdate(p) {
			run.Requeue(reconcile.Standbys, p.Name)
		}
		if len(tx.UsageOf(p.Name).Standby.Untagged) > 0 {
			run.Requeue(reconcile.AdoptedTags, p.Name)
		}
	}
}

// requeueDue looks MaxRequeueDelay ahead, so that a deadline is kept to the second and not to the minute.
func requeueDue(ctx context.Context, run *reconcile.Run, now time.Time) error {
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

// flushOutbox publishes the events whose worker did not.
func flushOutbox(ctx context.Context, run *reconcile.Run, now time.Time) error {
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
			batches[i] = stored[id]
			if batches[i] == nil {
				batches[i] = &state.EventBatch{ID: id} // it has expired, and only its outbox entry is left
			}
		}
		if err := run.PublishBatches(ctx, batches); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

// prune has a transaction of its own, since launches write the same item.
func prune(ctx context.Context, run *reconcile.Run, seen *state.Txn) error {
	if !seen.Unavailable().HasLapsed(seen.Now) {
		return nil
	}
	return run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		tx.PruneUnavailable()
		return nil
	})
}
