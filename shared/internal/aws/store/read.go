package store

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Config reads all classes, pools and usage.
func (s *Store) Config(ctx context.Context) (*state.Config, error) {
	c := state.NewConfig()
	singles := map[string]state.Record{"shortages": &c.Shortages, "catalog": &c.Catalog, "gate": &c.Gate, "heartbeat": &c.Heartbeat}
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

// Waiters lists the requests that wait for capacity, oldest first.
func (s *Store) Waiters(ctx context.Context) iter.Seq2[*state.Waiter, error] {
	return records[state.Waiter](ctx, s, s.query(waiterPartition, "", ""))
}

// AnyWaiter reports whether a request waits for capacity.
func (s *Store) AnyWaiter(ctx context.Context) (bool, error) {
	in := s.query(waiterPartition, "", "")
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

// Locators reads those of the instances' locators that are stored.
func (s *Store) Locators(ctx context.Context, ids ...string) (map[string]*state.Locator, error) {
	return lookUp(ctx, s, ids, func(id string) *state.Locator { return &state.Locator{ID: id} })
}

// Machines returns an entry for each id. When none is ours, that takes one batched read.
func (s *Store) Machines(ctx context.Context, ids ...string) (map[string]state.Machine, error) {
	locators, err := s.Locators(ctx, ids...)
	if err != nil {
		return nil, err
	}
	var ours []string
	for _, id := range ids {
		if locators[id] == nil {
			locators[id] = &state.Locator{ID: id}
		} else if locators[id].Pool != "" {
			ours = append(ours, id)
		}
	}
	claims, err := lookUp(ctx, s, ours, func(id string) *state.Claim {
		return &state.Claim{ID: id, Request: locators[id].Request, Origin: state.Origin{Pool: locators[id].Pool}}
	})
	machines := map[string]state.Machine{}
	for id, locator := range locators {
		machines[id] = state.Machine{Locator: locator, Claim: claims[id]}
	}
	return machines, err
}

// Claims lists the claims of pools.
func (s *Store) Claims(ctx context.Context, pools ...string) iter.Seq2[*state.Claim, error] {
	return s.claims(ctx, pools, "")
}

// ClaimsOf lists a request's claims.
func (s *Store) ClaimsOf(ctx context.Context, r *state.Request) iter.Seq2[*state.Claim, error] {
	return s.claims(ctx, r.Pools, r.Name+"#")
}

func (s *Store) claims(ctx context.Context, pools []string, prefix string) iter.Seq2[*state.Claim, error] {
	return func(yield func(*state.Claim, error) bool) {
		for _, pool := range pools {
			for c, err := range records[state.Claim](ctx, s, s.query(claimPartition+pool, startsWith, prefix)) {
				if !yield(c, err) || err != nil {
					return
				}
			}
		}
	}
}

// Nodes returns the instance ids of a request's claims.
func (s *Store) Nodes(ctx context.Context, r *state.Request) ([]string, error) {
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

// Journals lists stored events, oldest first, from after a journal id or a SortableTime.
func (s *Store) Journals(ctx context.Context, after string) iter.Seq2[*state.Journal, error] {
	return records[state.Journal](ctx, s, s.query(journalPartition, isAfter, after))
}

// JournalsByID reads those of the journals that are stored.
func (s *Store) JournalsByID(ctx context.Context, ids ...string) (map[string]*state.Journal, error) {
	return lookUp(ctx, s, ids, func(id string) *state.Journal { return &state.Journal{ID: id} })
}

// CatalogChunks lists the chunks of a catalog in order, or with no id those of all catalogs.
func (s *Store) CatalogChunks(ctx context.Context, id string) iter.Seq2[*state.CatalogChunk, error] {
	return records[state.CatalogChunk](ctx, s, s.query(catalogPartition, startsWith, id))
}

// Appointment is an entry of the index of what is due.
type Appointment struct {
	Name string
	At   time.Time
}

// Due lists what is due by a time, earliest first. The index can lag, so it is only a hint of where to look.
func (s *Store) Due(ctx context.Context, shard Shard, by time.Time) ([]Appointment, error) {
	var due []Appointment
	for it, err := range s.items(ctx, &dynamodb.QueryInput{
		TableName: s.table, IndexName: aws.String(deployment.DueIndex),
		KeyConditionExpression:    aws.String(deployment.DueShard + " = :p AND " + deployment.Due + " <= :s"),
		ExpressionAttributeValues: item{":p": &types.AttributeValueMemberS{Value: string(shard)}, ":s": number(by.Unix())},
	}) {
		if err != nil {
			return nil, err
		}
		due = append(due, Appointment{keyOf(it).name(), time.Unix(integer(it, deployment.Due), 0)})
	}
	return due, nil
}
