package store

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// record is a pointer to a T that can be stored.
type record[T any] interface {
	*T
	state.Record
}

// Conditions on the sort key.
const (
	startsWith = "begins_with(" + deployment.SortKey + ", :s)"
	isBefore   = deployment.SortKey + " < :s"
	isAfter    = deployment.SortKey + " > :s"
)

// query selects a partition. An empty bound selects all of it.
func (s *Store) query(partition, condition, bound string) *dynamodb.QueryInput {
	in := &dynamodb.QueryInput{
		TableName: s.table, ConsistentRead: aws.Bool(true),
		KeyConditionExpression:    aws.String(deployment.PartitionKey + " = :p"),
		ExpressionAttributeValues: item{":p": &types.AttributeValueMemberS{Value: partition}},
	}
	if bound != "" {
		*in.KeyConditionExpression += " AND " + condition
		in.ExpressionAttributeValues[":s"] = &types.AttributeValueMemberS{Value: bound}
	}
	return in
}

// items yields what a query finds, holding one page at a time. An error ends it.
func (s *Store) items(ctx context.Context, in *dynamodb.QueryInput) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for pages := dynamodb.NewQueryPaginator(s.db, in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(nil, fmt.Errorf("reading table %s: %w", *s.table, err))
				return
			}
			for _, it := range page.Items {
				if !yield(it, nil) {
					return
				}
			}
		}
	}
}

func records[T any, R record[T]](ctx context.Context, s *Store, in *dynamodb.QueryInput) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for it, err := range s.items(ctx, in) {
			r := R(new(T))
			if err == nil {
				err = decode(it, r)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// Collect gathers a listing.
func Collect[T any](listing iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for v, err := range listing {
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, nil
}

var unprocessedBackoff = backoff.Policy{Base: 20 * time.Millisecond, Cap: 500 * time.Millisecond}

// fill reads the stored form of records that have only their keys set. One that is not stored keeps version zero.
func fill[R state.Record](ctx context.Context, s *Store, stubs []R) error {
	byKey := map[key]R{}
	var keys []item
	for _, r := range stubs {
		k := locationOf(r).key
		byKey[k], keys = r, append(keys, k.item())
	}
	for batch := range slices.Chunk(keys, 100) {
		for try := 0; len(batch) > 0; try++ {
			if try > 0 { // DynamoDB leaves keys unprocessed when it is short of throughput
				if err := retry.Sleep(ctx, unprocessedBackoff.Delay(try-1, keyOf(batch[0]).sort)); err != nil {
					return err
				}
			}
			out, err := s.db.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
				RequestItems: map[string]types.KeysAndAttributes{*s.table: {Keys: batch, ConsistentRead: aws.Bool(true)}},
			})
			if err != nil {
				return fmt.Errorf("reading table %s: %w", *s.table, err)
			}
			for _, it := range out.Responses[*s.table] {
				if err := decode(it, byKey[keyOf(it)]); err != nil {
					return err
				}
			}
			batch = out.UnprocessedKeys[*s.table].Keys
		}
	}
	return nil
}

// lookUp returns the stored records among those that stub names. Repeated and zero ids are fine.
func lookUp[K comparable, R state.Record](ctx context.Context, s *Store, ids []K, stub func(K) R) (map[K]R, error) {
	var none K
	found, stubs := map[K]R{}, []R{}
	for _, id := range ids {
		if _, seen := found[id]; !seen && id != none {
			found[id] = stub(id)
			stubs = append(stubs, found[id])
		}
	}
	if err := fill(ctx, s, stubs); err != nil {
		return nil, err
	}
	for id, r := range found {
		if r.Stored().Version == 0 {
			delete(found, id)
		}
	}
	return found, nil
}
