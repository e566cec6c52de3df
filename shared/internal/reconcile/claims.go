package reconcile

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// claimsPerChange leaves room in a transaction for each claim's index entry, request, pending entry and usage.
const claimsPerChange = 18

// UpdateClaims is Update for the machines with the given ids, a few to a
// transaction. Each id may appear once. A machine's claim is nil if it has none.
func (r *Run) UpdateClaims(ctx context.Context, ids []string, decide func(*state.Txn, state.ClaimLookup) error) error {
	return InChunks(ids, claimsPerChange, func(chunk []string) error {
		if NearDeadline(ctx) {
			return ErrOutOfTime
		}
		return r.RetryOnConflict(ctx, func() error { return r.decideClaims(ctx, chunk, decide) })
	})
}

func (r *Run) decideClaims(ctx context.Context, ids []string, decide func(*state.Txn, state.ClaimLookup) error) error {
	found, err := r.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return err
	}
	var scope state.Scope
	for _, id := range ids {
		if c := found[id].Claim; c != nil {
			scope.Requests = append(scope.Requests, c.Request)
			scope.Pools = append(scope.Pools, c.Pool)
		} else if found[id].IsPartial() {
			return fmt.Errorf("the claim of %s is being written: %w", id, store.ErrConflict)
		}
	}
	tx, err := r.Store.Begin(ctx, scope)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := decide(tx, found[id]); err != nil {
			return cmp.Or(tx.Err(), err)
		}
	}
	return r.Commit(ctx, tx)
}
