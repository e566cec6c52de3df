// Package reconcile is the runtime that every controller shares: read a snapshot, commit the
// change with its events, try again after a conflict, publish the events, and requeue what has more to do.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/aws/eventbus"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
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

// Run is one invocation. It is not safe for concurrent use.
type Run struct {
	*Env
	// Log adds the invocation's id to the process's logger.
	Log *slog.Logger
	// Hops counts the requeues that led here, with no outside cause in between.
	Hops int
	// Launched counts the machines that this run has recorded.
	Launched int

	// id seeds the jitter, so that what fails together is retried in one message.
	id           string
	outbox       []*state.EventBatch
	requeues     map[requeueKey]time.Time
	terminations map[string]bool
}

// Start begins a run. Its caller must Finish it.
func (e *Env) Start() *Run {
	return &Run{Env: e, Log: e.Log, id: e.NewID(), requeues: map[requeueKey]time.Time{}, terminations: map[string]bool{}}
}

// Finish does what the run's commits call for. All of it is stored as due, so the sweep finds whatever fails here.
func (r *Run) Finish(ctx context.Context) {
	r.Publish(ctx) // first, so that Draining goes out before the machine does
	r.terminate(ctx)
	if err := r.SendRequeues(ctx); err != nil {
		r.Log.WarnContext(ctx, "requeues left to the sweep", "error", err)
	}
}

// NewID returns a random UUID.
func (e *Env) NewID() string { return uuid.Must(uuid.NewRandomFromReader(e.Random)).String() }

// Begin reads the configuration and the named requests, in one round trip.
func (r *Run) Begin(ctx context.Context, requests ...string) (*state.Txn, error) {
	tx := &state.Txn{}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		tx.Requests, err = r.Store.Requests(ctx, requests...)
		return err
	})
	snapshot, err := r.Store.Snapshot(ctx)
	if err := errors.Join(err, reads.Wait()); err != nil {
		return nil, err
	}
	tx.Snapshot, tx.Now = snapshot, time.Now().UTC()
	return tx, nil
}

// Commit writes what the transaction has changed, with its events. After an error it must not be used again.
func (r *Run) Commit(ctx context.Context, tx *state.Txn) error {
	change := tx.Flush()
	if change.Empty() {
		return nil
	}
	events, err := r.render(ctx, tx, change)
	if err != nil {
		return err
	}
	if err := r.commit(ctx, change, events, tx.Now); err != nil {
		return err
	}
	r.requeueChanged(tx, change)
	tx.Now = time.Now().UTC()
	return nil
}

// Update reads, decides and commits, again after each conflict. It returns the committed transaction.
func (r *Run) Update(ctx context.Context, requests []string, decide func(*state.Txn) error) (tx *state.Txn, err error) {
	err = r.RetryOnConflict(ctx, func() error {
		if tx, err = r.Begin(ctx, requests...); err != nil {
			return err
		}
		if err := decide(tx); err != nil {
			return err
		}
		return r.Commit(ctx, tx)
	})
	return tx, err
}

const (
	maxTries = 40
	// deadlineMargin is kept at the end of an invocation, to finish a launch and send events.
	deadlineMargin = 20 * time.Second
)

var (
	conflictBackoff = backoff.Policy{Base: 8 * time.Millisecond, Cap: 300 * time.Millisecond}
	requeueBackoff  = backoff.Policy{Base: time.Second, Cap: 32 * time.Second}
)

// RetryOnConflict calls try again after each conflict. All of a pool's writers contend
// for its usage item, so they back off with jitter.
func (r *Run) RetryOnConflict(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if tries == maxTries || ctx.Err() != nil {
			return fmt.Errorf("after %d tries: %w", tries, err)
		}
		if err := retry.Sleep(ctx, conflictBackoff.Delay(tries-1, r.NewID())); err != nil {
			return err
		}
	}
}

// ErrOutOfTime means that work was left undone, so that the invocation can finish in good order.
var ErrOutOfTime = errors.New("the invocation is about to time out")

// NearDeadline reports whether the invocation is too near its end to start more work.
func NearDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) < deadlineMargin
}

// Backoff is how long to leave something that has just failed. It grows along a chain of requeues.
func (r *Run) Backoff() time.Duration { return requeueBackoff.Delay(r.Hops, r.id) }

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
			r.RequeueAt(subject, name, time.Now().Add(r.Backoff()))
		}
	}
}
