// Package store keeps state's records in DynamoDB, as whole JSON documents
// written under version checks. Every read but Due is consistent.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ErrConflict means that a record has changed since it was read: read again, and decide again.
var ErrConflict = errors.New("another worker changed the table first")

// MaxWrites is the most records that one change can hold.
const MaxWrites = 100

// Store is one deployment's table.
type Store struct {
	db    *dynamodb.Client
	table *string
	pods  bool
}

// New returns the store of a deployment. It makes no call.
func New(cfg aws.Config, d deployment.Deployment) *Store {
	return &Store{db: dynamodb.NewFromConfig(cfg), table: aws.String(d.Prefix()), pods: d.Pods}
}

// Commit writes all of a change or none of it, and on success raises the
// versions of its records. After any error, ErrConflict included, the change may
// have been written all the same: the SDK repeats a call whose reply is lost.
func (s *Store) Commit(ctx context.Context, c state.Change, now time.Time) error {
	writes, err := s.writes(c, now)
	if err == nil {
		err = checkSize(writes)
	}
	if err == nil {
		err = s.write(ctx, writes)
	}
	if isConflict(err) {
		return ErrConflict
	} else if err != nil {
		return fmt.Errorf("writing to table %s: %w", *s.table, err)
	}
	for _, r := range c.Puts {
		r.Stored().Version++
	}
	for _, r := range c.Deletes {
		r.Stored().Version = 0
	}
	return nil
}

// Discard deletes records that nothing else depends on, any number of them.
func (s *Store) Discard(ctx context.Context, records []state.Record) error {
	for chunk := range slices.Chunk(records, MaxWrites) {
		if err := s.Commit(ctx, state.Change{Deletes: chunk}, time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) writes(c state.Change, now time.Time) ([]types.TransactWriteItem, error) {
	var writes []types.TransactWriteItem
	for _, r := range c.Puts {
		p := locationOf(r)
		it, err := encode(r, p, now)
		if err != nil {
			return nil, fmt.Errorf("encoding item %v: %w", p.key, err)
		}
		put := &types.Put{TableName: s.table, Item: it}
		put.ConditionExpression, put.ExpressionAttributeNames, put.ExpressionAttributeValues = versionCondition(r, p)
		writes = append(writes, types.TransactWriteItem{Put: put})
	}
	for _, r := range c.Deletes {
		p := locationOf(r)
		del := &types.Delete{TableName: s.table, Key: p.item()}
		del.ConditionExpression, del.ExpressionAttributeNames, del.ExpressionAttributeValues = versionCondition(r, p)
		writes = append(writes, types.TransactWriteItem{Delete: del})
	}
	for _, r := range c.Checks {
		p := locationOf(r)
		check := &types.ConditionCheck{TableName: s.table, Key: p.item()}
		check.ConditionExpression, check.ExpressionAttributeNames, check.ExpressionAttributeValues = versionCondition(r, p)
		writes = append(writes, types.TransactWriteItem{ConditionCheck: check})
	}
	return writes, nil
}

// versionCondition is the condition that a record is still as it was read.
func versionCondition(r state.Record, p location) (*string, map[string]string, item) {
	names := map[string]string{"#v": versionAttribute}
	switch version := r.Stored().Version; {
	case p.unconditional:
		return nil, nil, nil
	case version == 0:
		return aws.String("attribute_not_exists(#v)"), names, nil
	default:
		return aws.String("#v = :v"), names, item{":v": number(version)}
	}
}

// write spares a lone put or delete the double cost of a transaction.
func (s *Store) write(ctx context.Context, writes []types.TransactWriteItem) (err error) {
	switch {
	case len(writes) == 1 && writes[0].Put != nil:
		p := writes[0].Put
		_, err = s.db.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: p.TableName, Item: p.Item, ConditionExpression: p.ConditionExpression,
			ExpressionAttributeNames: p.ExpressionAttributeNames, ExpressionAttributeValues: p.ExpressionAttributeValues,
		})
	case len(writes) == 1 && writes[0].Delete != nil:
		d := writes[0].Delete
		_, err = s.db.DeleteItem(ctx, &dynamodb.DeleteItemInput{
			TableName: s.table, Key: d.Key, ConditionExpression: d.ConditionExpression,
			ExpressionAttributeNames: d.ExpressionAttributeNames, ExpressionAttributeValues: d.ExpressionAttributeValues,
		})
	case len(writes) > 0:
		_, err = s.db.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: writes})
	}
	return err
}

func isConflict(err error) bool {
	if canceled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		// The SDK does not retry a transaction that one hot item has throttled, and the caller will.
		return slices.ContainsFunc(canceled.CancellationReasons, func(r types.CancellationReason) bool {
			return slices.Contains([]string{"ConditionalCheckFailed", "TransactionConflict", "ThrottlingError"}, aws.ToString(r.Code))
		})
	}
	_, failed := errors.AsType[*types.ConditionalCheckFailedException](err)
	_, conflict := errors.AsType[*types.TransactionConflictException](err)
	return failed || conflict
}
