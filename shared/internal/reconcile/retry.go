package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
)

const (
	maxTries = 40
	// deadlineMargin is kept at the end of an invocation: half for calls in progress, and half to store their results and send events.
	deadlineMargin = 20 * time.Second
)

var conflictBackoff = backoff.Policy{Base: 8 * time.Millisecond, Cap: 300 * time.Millisecond}

// RetryOnConflict calls try again after each conflict. All of a pool's writers contend
// for its usage item, so they back off with jitter.
func (r *Run) RetryOnConflict(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		r.Stats.Conflicts.Add(1)
		if tries == maxTries || ctx.Err() != nil {
			return fmt.Errorf("after %d tries: %w", tries, err)
		}
		if err := retry.Sleep(ctx, conflictBackoff.Delay(tries-1, r.id)); err != nil {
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

// CallContext caps a call to EC2 at the time that the invocation has left, so that one which hangs cannot time out the whole batch.
func CallContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		// One that begins inside the margin still gets half of what is left.
		return context.WithTimeout(ctx, max(time.Until(deadline)-deadlineMargin/2, time.Until(deadline)/2))
	}
	return context.WithCancel(ctx)
}

// InChunks calls commit with a chunk of the items at a time. Whenever the store finds a chunk's change too large, it halves the chunks.
func InChunks[T any](items []T, size int, commit func(chunk []T) error) error {
	for len(items) > 0 {
		size = min(size, len(items))
		switch err := commit(items[:size]); {
		case errors.Is(err, store.ErrTooLarge) && size > 1:
			size /= 2
		case err != nil:
			return err
		default:
			items = items[size:]
		}
	}
	return nil
}
