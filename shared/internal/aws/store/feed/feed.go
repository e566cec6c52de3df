// Package feed follows a deployment's stored events.
package feed

import (
	"context"
	"iter"
	"maps"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
)

// overlap is how far back each read starts. An event batch gets its id before it is
// committed, so it can appear behind one that has already been read.
const overlap = 15 * time.Second

// Reader yields each event once, over any number of reads.
type Reader struct {
	store *store.Store
	from  string
	seen  map[string]bool
	// ahead is the least that the workers' clock is known to be ahead of ours, which may be wrong.
	ahead *time.Duration
}

// New returns a reader of the events from a time on.
func New(s *store.Store, since time.Time) *Reader {
	return &Reader{store: s, from: position(since), seen: map[string]bool{}}
}

func position(t time.Time) string { return t.UTC().Format(store.SortableTime) }

// Next yields the events that no earlier read has, oldest first.
func (f *Reader) Next(ctx context.Context) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		started := time.Now()
		for batch, err := range f.store.EventBatches(ctx, f.from) {
			if err != nil {
				yield(api.Event{}, err)
				return
			}
			for _, e := range batch.Events {
				if f.seen[e.ID] {
					continue
				}
				if ahead := time.Until(e.Time); f.ahead == nil || ahead > *f.ahead {
					f.ahead = &ahead
				}
				f.seen[e.ID] = true
				if !yield(e, nil) {
					return
				}
			}
		}
		if f.ahead != nil {
			f.from = max(f.from, position(started.Add(*f.ahead-overlap)))
			maps.DeleteFunc(f.seen, func(id string, _ bool) bool { return id < f.from }) // an event's id starts with the time of its batch
		}
	}
}

var pollBackoff = backoff.Policy{Base: 20 * time.Millisecond, Cap: 700 * time.Millisecond}

// Poll calls check at once and then ever more slowly, down to about once a second, until it is done or fails, or ctx ends.
func Poll(ctx context.Context, check func() (done bool, err error)) error {
	const pollsPerStep = 3 // most waits are short, and should end soon after what they wait for
	for n := 0; ; n++ {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, pollBackoff.Delay(n/pollsPerStep, strconv.Itoa(n))); err != nil {
			return err
		}
	}
}
