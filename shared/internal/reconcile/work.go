// Package reconcile is what every workflow does around a decision: read the books,
// commit the change with its events, try again if it was stale, and afterwards
// send the events and wake whoever has something to do next.
package reconcile

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Env is what lasts as long as a worker's process.
type Env struct {
	Deployment deployment.Deployment
	Store      *store.Store
	Bus        *queue.Bus
	Terminator Terminator
	Log        *slog.Logger
	Random     io.Reader
}

// Run is one invocation. It is not safe for concurrent use.
type Run struct {
	*Env
	// Hops counts the wakes that led here, with no outside cause in between.
	Hops int
	// Launched counts the machines that this run has recorded.
	Launched int

	unsent []*state.Journal
	alarms map[alarm]time.Time
	doomed map[string]bool
}

// Start begins a run. Its caller must Finish it.
func (e *Env) Start() *Run {
	return &Run{Env: e, alarms: map[alarm]time.Time{}, doomed: map[string]bool{}}
}

// Finish does what the run's commits call for. All of it is stored as due, so the sweep finds whatever fails here.
func (r *Run) Finish(ctx context.Context) {
	r.Publish(ctx) // first, so that Draining goes out before the machine does
	r.terminate(ctx)
	if err := r.SendWakes(ctx); err != nil {
		r.Log.WarnContext(ctx, "wakes left to the sweep", "error", err)
	}
}

// NewID returns a random UUID.
func (e *Env) NewID() string { return uuid.Must(uuid.NewRandomFromReader(e.Random)).String() }

// Books reads the configuration and the named requests, in one round trip.
func (r *Run) Books(ctx context.Context, requests ...string) (*state.Books, error) {
	b := &state.Books{}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		b.Requests, err = r.Store.Requests(ctx, requests...)
		return err
	})
	config, err := r.Store.Config(ctx)
	if err := errors.Join(err, reads.Wait()); err != nil {
		return nil, err
	}
	b.Config, b.Now = config, time.Now().UTC()
	return b, nil
}

// Commit writes what has changed in the books, with its events. After an error the books are spent.
func (r *Run) Commit(ctx context.Context, b *state.Books) error {
	change := b.Take()
	if change.Empty() {
		return nil
	}
	events, err := r.render(ctx, b, change)
	if err != nil {
		return err
	}
	if err := r.commit(ctx, change, events, b.Now); err != nil {
		return err
	}
	r.followUp(b, change)
	b.Now = time.Now().UTC()
	return nil
}

// Update decides on fresh books and commits, until the change is not stale.
// It returns the books as committed.
func (r *Run) Update(ctx context.Context, requests []string, decide func(*state.Books) error) (b *state.Books, err error) {
	err = r.Retry(ctx, func() error {
		if b, err = r.Books(ctx, requests...); err != nil {
			return err
		}
		if err := decide(b); err != nil {
			return err
		}
		return r.Commit(ctx, b)
	})
	return b, err
}

const (
	maxTries    = 40
	firstJitter = 10 * time.Millisecond
	// windDown is kept at the end of an invocation, to finish a launch and send events.
	windDown = 20 * time.Second
)

// Retry calls try until it is not stale. All of a pool's writers meet at its
// usage item, so they back off at random.
func (r *Run) Retry(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		if !errors.Is(err, store.ErrStale) {
			return err
		}
		if tries == maxTries || ctx.Err() != nil {
			return fmt.Errorf("after %d tries: %w", tries, err)
		}
		var random uint32
		if err := binary.Read(r.Random, binary.BigEndian, &random); err != nil {
			return err
		}
		time.Sleep(time.Duration(random) % (firstJitter << min(tries, 6)))
	}
}

// ErrOutOfTime means that work was left undone, so that the invocation can finish in good order.
var ErrOutOfTime = errors.New("the invocation is about to time out")

// Hurried reports whether the invocation is too near its end to start more work.
func Hurried(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) < windDown
}

// Backoff is how long to leave something that has just failed. It grows along a chain of wakes.
func (r *Run) Backoff() time.Duration { return time.Second << min(r.Hops, 5) }
