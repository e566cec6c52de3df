package store

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Snapshot reads all classes, pools and usage.
func (s *Store) Snapshot(ctx context.Context) (*state.Snapshot, error) {
	c := state.NewSnapshot()
	singles := map[string]state.Record{"shortages": &c.Unavailable, "catalog": &c.Catalog, "gate": &c.Freeze, "heartbeat": &c.Heartbeat}
	for it, err := range s.items(ctx, s.query(configPartition, "", "")) {
		if err != nil {
			return nil, err
		}
		kind, name, _ := strings.Cut(keyOf(it).sort, "#")
		r := singles[kind]
		switch kind {
		case "class":
			r = insert(c.Classes, name)
		case "pool":
			r = insert(c.Pools, name)
		case "usage":
			r = insert(c.Usage, name)
		}
		if r == nil {
			continue // a later release's
		}
		if err := decode(it, r); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func insert[T any](into map[string]*T, name string) *T {
	into[name] = new(T)
	return into[name]
}

// Requests reads those of the named requests that are stored, tombstones included.
func (s *Store) Requests(ctx context.Context, names ...string) (map[string]*state.Request, error) {
	return lookUp(ctx, s, names, func(name string) *state.Request { return &state.Request{Identity: state.Identity{Name: name}} })
}

// AllRequests lists requests by name, tombstones included.
func (s *Store) AllRequests(ctx context.Context) iter.Seq2[*state.Request, error] {
	return records[state.Request](ctx, s, s.query(requestPartition, "", ""))
}

// PendingEntries lists the requests that wait for capacity, oldest first.
func (s *Store) PendingEntries(ctx context.Context) iter.Seq2[*state.PendingEntry, error] {
	return records[state.PendingEntry](ctx, s, s.query(pendingPartition, "", ""))
}

// AnyPending reports whether a request waits for capacity.
func (s *Store) AnyPending(ctx context.Context) (bool, error) {
	in := s.query(pendingPartition, "", "")
	in.Limit = aws.Int32(1)
	for _, err := range s.items(ctx, in) {
		return err == nil, err
	}
	return false, nil
}

// Launches reads those of the launches that are stored.
func (s *Store) Launches(ctx context.Context, ids ...string) (map[string]*state.Launch, error) {
	return lookUp(ctx, s, ids, func(id string) *state.Launch { return &state.Launch{ID: id} })
}

// InstanceIndexes reads those of the instances' index entries that are stored.
func (s *Store) InstanceIndexes(ctx context.Context, ids ...string) (map[string]*state.InstanceIndex, error) {
	return lookUp(ctx, s, ids, func(id string) *state.InstanceIndex { return &state.InstanceIndex{ID: id} })
}

// LookUpClaims returns an entry for each id. When none is ours, that takes one batched read.
func (s *Store) LookUpClaims(ctx context.Context, ids ...string) (map[string]state.ClaimLookup, error) {
	indexes, err := s.InstanceIndexes(ctx, ids...)
	if err != nil {
		return nil, err
	}
	var ours []string
	for _, id := range ids {
		if indexes[id] == nil {
			indexes[id] = &state.InstanceIndex{ID: id}
		} else if indexes[id].Pool != "" {
			ours = append(ours, id)
		}
	}
	claims, err := lookUp(ctx, s, ours, func(id string) *state.NodeClaim {
		return &state.NodeClaim{ID: id, Request: indexes[id].Request, ClaimTemplate: state.ClaimTemplate{Pool: indexes[id].Pool}}
	})
	machines := map[string]state.ClaimLookup{}
	for id, index := range indexes {
		machines[id] = state.ClaimLookup{Index: index, Claim: claims[id]}
	}
	return machines, err
}

// Claims lists the claims of pools.
func (s *Store) Claims(ctx context.Context, pools ...string) iter.Seq2[*state.NodeClaim, error] {
	return s.claims(ctx, pools, "")
}

// ClaimsOf lists a request's claims.
func (s *Store) ClaimsOf(ctx context.Context, r *state.Request) iter.Seq2[*state.NodeClaim, error] {
	return s.claims(ctx, r.Pools, r.Name+"#")
}

func (s *Store) claims(ctx context.Context, pools []string, prefix string) iter.Seq2[*state.NodeClaim, error] {
	return func(yield func(*state.NodeClaim, error) bool) {
		for _, pool := range pools {
			for c, err := range records[state.NodeClaim](ctx, s, s.query(claimPartition+pool, startsWith, prefix)) {
				if !yield(c, err) || err != nil {
					return
				}
			}
		}
	}
}

// InstanceIDs returns the instance ids of a request's claims.
func (s *Store) InstanceIDs(ctx context.Context, r *state.Request) ([]string, error) {
	var ids []string
	for _, pool := range r.Pools {
		for it, err := range s.items(ctx, s.query(claimPartition+pool, startsWith, r.Name+"#")) {
			if err != nil {
				return nil, err
			}
			ids = append(ids, keyOf(it).name())
		}
	}
	return ids, nil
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

// EventBatches lists stored events, oldest first, from after an event batch id or a SortableTime.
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

// Due lists what is due by a time, earliest first. The index can lag, so it is only a hint of where to look.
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
