package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Terminator terminates instances.
type Terminator interface {
	// Terminate returns those that EC2 accepted. One that it does not know yet is no error.
	Terminate(ctx context.Context, ids []string) (accepted []string, err error)
}

// QueueTermination has a machine terminated when the run finishes. Its claim must be stored as due for termination.
func (r *Run) QueueTermination(id string) { r.terminations[id] = true }

// terminate writes only what went wrong: the claims go when EC2 reports the machines terminated.
func (r *Run) terminate(ctx context.Context) {
	ids := slices.Sorted(maps.Keys(r.terminations))
	accepted, err := r.Terminator.Terminate(ctx, ids)
	for _, id := range accepted {
		delete(r.terminations, id)
	}
	left := slices.Sorted(maps.Keys(r.terminations))
	if failure, ok := errors.AsType[*compute.Failure](err); ok && failure.Cause != compute.Throttled || errors.Is(err, compute.ErrNotOurs) {
		why := fmt.Sprintf("%.500s", err)
		err = errors.Join(err, r.UpdateClaims(ctx, left, func(tx *state.Txn, m state.ClaimLookup) error {
			if m.Claim != nil {
				tx.CannotTerminate(m.Claim, why)
			}
			return nil
		}))
		r.Publish(ctx)
	} else {
		for _, id := range left {
			r.RequeueAt(Claims, id, time.Now().Add(r.Backoff()))
		}
	}
	if err != nil {
		r.Log.ErrorContext(ctx, "termination will be tried again", "machines", len(left), "error", err)
	}
}

// claimsPerChange leaves room in a transaction for each claim's index entry, request, pending entry and usage.
const claimsPerChange = 18

// maxOutbox keeps a pass over a large fleet from holding all of its events in memory.
const maxOutbox = 25

// UpdateClaims is Update for the machines with the given ids, a few to a
// transaction. Each id may appear once. A machine's claim is nil if it has none.
func (r *Run) UpdateClaims(ctx context.Context, ids []string, decide func(*state.Txn, state.ClaimLookup) error) error {
	for chunk := range slices.Chunk(ids, claimsPerChange) {
		if NearDeadline(ctx) {
			return ErrOutOfTime
		}
		err := r.RetryOnConflict(ctx, func() error {
			machines, err := r.Store.LookUpClaims(ctx, chunk...)
			if err != nil {
				return err
			}
			return r.decideClaims(ctx, chunk, machines, decide)
		})
		if err != nil {
			return err
		}
		if len(r.outbox) >= maxOutbox {
			r.Publish(ctx)
		}
	}
	return nil
}

func (r *Run) decideClaims(ctx context.Context, ids []string, machines map[string]state.ClaimLookup, decide func(*state.Txn, state.ClaimLookup) error) error {
	var requests []string
	for _, id := range ids {
		if c := machines[id].Claim; c != nil {
			requests = append(requests, c.Request)
		}
	}
	tx, err := r.Begin(ctx, requests...)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := decide(tx, machines[id]); err != nil {
			return err
		}
	}
	return r.Commit(ctx, tx)
}
