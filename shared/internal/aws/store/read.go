package store

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Requests reads those of the named requests that are stored, tombstones included.
func (s *Store) Requests(ctx context.Context, names ...string) (map[string]*state.Request, error) {
	return lookUp(ctx, s, names, func(name string) *state.Request { return &state.Request{Identity: state.Identity{Name: name}} })
}

// AllRequests lists requests by name, tombstones included.
func (s *Store) AllRequests(ctx context.Context) iter.Seq2[*state.Request, error] {
	return records[state.Request](ctx, s, s.query(requestPartition, "", ""))
}

// Launches reads those of the launches that are stored.
func (s *Store) Launches(ctx context.Context, ids ...string) (map[string]*state.Launch, error) {
	return lookUp(ctx, s, ids, func(id string) *state.Launch { return &state.Launch{ID: id} })
}

// Moves lists the moves that are under way or have lately been undone.
func (s *Store) Moves(ctx context.Context) ([]*state.Move, error) {
	return Collect(records[state.Move](ctx, s, s.query(movePartition, "", "")))
}

// MovesOf reads a static pool's moves. One that is missing means that the usage is out of date: ErrConflict.
func (s *Store) MovesOf(ctx context.Context, u *state.Usage) (moves []*state.Move, _ error) {
	for _, claim := range slices.Sorted(maps.Keys(u.Static.Moves)) {
		moves = append(moves, &state.Move{ID: u.Static.Moves[claim].ID})
	}
	if err := fill(ctx, s, moves); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(moves, func(m *state.Move) bool { return m.Version == 0 }) {
		return nil, fmt.Errorf("a move of pool %q is gone: %w", u.Pool, ErrConflict)
	}
	return moves, nil
}

// Rejections reads the reasons of those of the messages that were rejected.
func (s *Store) Rejections(ctx context.Context, messageIDs ...string) (map[string]*state.Rejection, error) {
	return lookUp(ctx, s, messageIDs, func(id string) *state.Rejection { return &state.Rejection{MessageID: id} })
}

// Revisions reads those of the revisions that are stored.
func (s *Store) Revisions(ctx context.Context, ids ...state.RevisionID) (map[state.RevisionID]*state.Revision, error) {
	return lookUp(ctx, s, ids, func(id state.RevisionID) *state.Revision { return &state.Revision{ID: id} })
}

// RevisionLoader returns a function that reads revisions, in the order asked. A revision is deleted only
// after its machines are, so one that is missing means that the caller's claims are out of date: ErrConflict.
func (s *Store) RevisionLoader(ctx context.Context) func([]state.RevisionID) ([]*state.Revision, error) {
	return func(ids []state.RevisionID) ([]*state.Revision, error) {
		found, err := s.Revisions(ctx, ids...)
		if err != nil {
			return nil, err
		}
		revisions := make([]*state.Revision, len(ids))
		for i, id := range ids {
			if found[id] == nil {
				return nil, fmt.Errorf("revision %d is gone: %w", id.Generation, ErrConflict)
			}
			revisions[i] = found[id]
		}
		return revisions, nil
	}
}

// DiscardRevisions deletes every revision of a class or pool, up to its last.
func (s *Store) DiscardRevisions(ctx context.Context, last state.RevisionID) error {
	var revisions []state.Record
	for generation := range last.Generation {
		revisions = append(revisions, &state.Revision{ID: state.RevisionID{UID: last.UID, Generation: generation + 1}})
	}
	return s.Discard(ctx, revisions)
}

// EventBatches lists stored events, oldest first, from after a batch's id or a SortableTime.
func (s *Store) EventBatches(ctx context.Context, after string) iter.Seq2[*state.EventBatch, error] {
	return records[state.EventBatch](ctx, s, s.query(eventPartition, isAfter, after))
}

// EventBatchesByID reads those of the event batches that are stored.
func (s *Store) EventBatchesByID(ctx context.Context, ids ...string) (map[string]*state.EventBatch, error) {
	return lookUp(ctx, s, ids, func(id string) *state.EventBatch { return &state.EventBatch{ID: id} })
}

// DueItem is an entry of the index of what is due.
type DueItem struct {
	Name string
	At   time.Time
}

// Due lists what is due by a time, earliest first. The index can lag, so it is only a hint of which records to read.
func (s *Store) Due(ctx context.Context, shard Shard, by time.Time) ([]DueItem, error) {
	var due []DueItem
	for it, err := range s.items(ctx, &dynamodb.QueryInput{
		TableName: s.table, IndexName: aws.String(deployment.DueIndex),
		KeyConditionExpression:    aws.String(deployment.DueShard + " = :p AND " + deployment.Due + " <= :s"),
		ExpressionAttributeValues: item{":p": &types.AttributeValueMemberS{Value: string(shard)}, ":s": number(by.Unix())},
	}) {
		if err != nil {
			return nil, err
		}
		due = append(due, DueItem{keyOf(it).name(), time.Unix(integer(it, deployment.Due), 0)})
	}
	return due, nil
}
