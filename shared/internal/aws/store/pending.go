package store

import (
	"context"
	"iter"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The pending queues share a partition. The entries of a pool's own queue have this prefix. Those of the
// shared queue start with their time, and so sort before them.
const poolQueuePrefix = "pool#"

// pendingPage keeps a reader of the head of a long queue from reading all of it.
const pendingPage = 50

// PendingCursor returns an entry's position in PendingEntries.
func PendingCursor(e *state.PendingEntry) string {
	position := e.Created.UTC().Format(SortableTime) + "#" + e.Request
	if e.Queue == "" {
		return position
	}
	return poolQueuePrefix + e.Queue + "#" + position
}

// PendingEntries lists the waiting requests from after a cursor, which may be empty: queue by queue, each oldest first.
func (s *Store) PendingEntries(ctx context.Context, after string) iter.Seq2[*state.PendingEntry, error] {
	return s.pending(ctx, s.query(pendingPartition, isAfter, after))
}

// WaitingForLimit returns the oldest requests that wait for a pool's headroom, up to a number.
func (s *Store) WaitingForLimit(ctx context.Context, pool string, most int) ([]*state.PendingEntry, error) {
	var all []*state.PendingEntry
	for _, in := range []*dynamodb.QueryInput{
		s.query(pendingPartition, isBefore, poolQueuePrefix),
		s.query(pendingPartition, startsWith, poolQueuePrefix+pool+"#"),
	} {
		enough := len(all) + most
		for entry, err := range s.pending(ctx, in) {
			if err != nil {
				return nil, err
			}
			if entry.Limits.Has(pool) {
				all = append(all, entry)
			}
			if len(all) == enough {
				break
			}
		}
	}
	slices.SortFunc(all, (*state.PendingEntry).Compare)
	return all[:min(most, len(all))], nil
}

// AllPending returns every waiting request, oldest first.
func (s *Store) AllPending(ctx context.Context) ([]*state.PendingEntry, error) {
	all, err := Collect(records[state.PendingEntry](ctx, s, s.query(pendingPartition, "", "")))
	slices.SortFunc(all, (*state.PendingEntry).Compare)
	return all, err
}

func (s *Store) pending(ctx context.Context, in *dynamodb.QueryInput) iter.Seq2[*state.PendingEntry, error] {
	in.Limit = aws.Int32(pendingPage)
	return records[state.PendingEntry](ctx, s, in)
}
