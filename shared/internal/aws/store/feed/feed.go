// Package feed follows a deployment's stored events.
package feed

import (
	"context"
	"iter"
	"maps"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
)

// overlap is how far back each read starts. A journal gets its id before it is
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

// New returns a feed of the events from a time on.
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
				if f.seen[e.ID] = true; !yield(e, nil) {
					return
				}
			}
		}
		if f.ahead != nil {
			f.from = max(f.from, position(started.Add(*f.ahead-overlap)))
			maps.DeleteFunc(f.seen, func(id string, _ bool) bool { return id < f.from }) // ids start with their journal's time
		}
	}
}

// Poll calls look at once and then ever more slowly, down to once a second, until it is done or fails, or ctx ends.
func Poll(ctx context.Context, look func() (done bool, err error)) error {
	for pause := 25 * time.Millisecond; ; pause = min(pause*5/4, time.Second) {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
