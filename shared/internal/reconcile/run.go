// Package reconcile is the runtime that every controller shares: read a snapshot, commit the
// change with its events, try again after a conflict, publish the events, and requeue what has more to do.
package reconcile

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/aws/eventbus"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Env is what lasts as long as a worker's process.
type Env struct {
	Deployment deployment.Deployment
	Store      *store.Store
	Queues     *queue.Client
	Events     *eventbus.Client
	Terminator Terminator
	Log        *slog.Logger
	Random     io.Reader

	planner *provisioning.Planner
}

// Run is one invocation. Only RetryOnConflict is safe for concurrent use.
type Run struct {
	*Env
	// Log adds the invocation's id to the process's logger.
	Log *slog.Logger
	// Hops counts the requeues that led here, with no outside cause or launch in between.
	Hops  int
	Stats Stats

	// id seeds the jitter, so that what fails together is retried in one message.
	id       string
	outbox   outbox
	requeues map[requeueKey]time.Time
	// retries holds the hops of the requeues that named each record. failed holds those that have failed in this run.
	retries      map[requeueKey]int
	failed       map[requeueKey]bool
	terminations map[string]bool
}

// Stats is what a run reports as metrics.
type Stats struct {
	// Launched counts the machines that the run has recorded, and Conflicts the commits that it had to repeat.
	Launched  int
	Conflicts atomic.Int64
	// TimesToLaunch holds, for each request that got its first machine, how long after it was accepted.
	TimesToLaunch []time.Duration
	// TimesToNode holds, for each Node that was initialized, how long after its launch.
	TimesToNode []time.Duration
}

// Start begins a run. Its caller must Flush it at the end.
func (e *Env) Start() *Run {
	return &Run{
		Env: e, Log: e.Log, id: e.NewID(),
		requeues: map[requeueKey]time.Time{}, retries: map[requeueKey]int{}, failed: map[requeueKey]bool{}, terminations: map[string]bool{},
	}
}

// Flush does what the run's commits so far call for. All of it is stored as due, so the sweep finds whatever fails here.
func (r *Run) Flush(ctx context.Context) {
	r.flushOutbox(ctx) // first, so that Draining goes out before the machine does
	r.Terminate(ctx)
	if err := r.SendRequeues(ctx); err != nil {
		r.Log.WarnContext(ctx, "requeues left to the sweep", "error", err)
	}
}

// NewID returns a random UUID.
func (e *Env) NewID() string { return uuid.Must(uuid.NewRandomFromReader(e.Random)).String() }

// Commit writes what the transaction has changed, and publishes its events. After an error it must not be used again.
func (r *Run) Commit(ctx context.Context, tx *state.Txn) error {
	err := r.commitUnpublished(ctx, tx)
	r.Publish(ctx)
	return err
}

func (r *Run) commitUnpublished(ctx context.Context, tx *state.Txn) error {
	change := tx.Flush()
	if change.Empty() {
		return tx.Err()
	}
	events, err := r.render(ctx, tx, change)
	if err := cmp.Or(err, tx.Err()); err != nil {
		return err
	}
	if err := r.store(ctx, change, events, tx.Now); err != nil {
		return err
	}
	r.requeueChanged(tx, change)
	tx.Now = time.Now().UTC()
	return nil
}

// Update reads, decides and commits, again after each conflict.
func (r *Run) Update(ctx context.Context, scope state.Scope, decide func(*state.Txn) error) error {
	return r.RetryOnConflict(ctx, func() error {
		tx, err := r.Store.Begin(ctx, scope)
		if err != nil {
			return err
		}
		if err := decide(tx); err != nil {
			return cmp.Or(tx.Err(), err) // a failed read may be what the decision failed on
		}
		return r.Commit(ctx, tx)
	})
}

// LogDeferred logs the error, if any, of work that stays due and that the sweep will requeue.
func (r *Run) LogDeferred(ctx context.Context, err error) {
	if err != nil {
		r.Log.ErrorContext(ctx, "work left to the sweep", "error", err)
	}
}

// ReconcileEach runs a reconciler on each name. It is run again at once after a conflict, and requeued after any other error.
func (r *Run) ReconcileEach(ctx context.Context, subject Subject, names []string, reconcile func(name string) error) {
	for _, name := range names {
		err := ErrOutOfTime
		if !NearDeadline(ctx) {
			err = r.RetryOnConflict(ctx, func() error { return reconcile(name) })
		}
		if err != nil {
			r.Log.WarnContext(ctx, "will be tried again", "subject", subject, "name", name, "error", err)
			r.RequeueWithBackoff(subject, name)
		}
	}
}

// NoteLaunched counts machines that were recorded. That is progress, so it starts the chain of requeues afresh.
func (r *Run) NoteLaunched(machines int, timesToLaunch []time.Duration) {
	r.Stats.Launched += machines
	r.Stats.TimesToLaunch = append(r.Stats.TimesToLaunch, timesToLaunch...)
	if machines > 0 {
		r.Hops = 0
	}
}
