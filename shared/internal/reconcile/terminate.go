package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Terminator terminates instances.
type Terminator interface {
	// Terminate returns those that EC2 accepted. One that it does not know yet is no error.
	Terminate(ctx context.Context, ids []string) (accepted []string, err error)
}

// QueueTermination has a machine terminated at the next Flush. Its claim must be stored as due for termination.
func (r *Run) QueueTermination(id string) { r.terminations[id] = true }

// Terminate terminates the queued machines now. It writes only what went wrong: the claims go when EC2 reports them terminated.
func (r *Run) Terminate(ctx context.Context) {
	ids := slices.Sorted(maps.Keys(r.terminations))
	call, cancel := CallContext(ctx)
	defer cancel()
	defer clear(r.terminations)
	accepted, err := r.Terminator.Terminate(call, ids)
	for _, id := range accepted {
		delete(r.terminations, id)
	}
	left := slices.Sorted(maps.Keys(r.terminations))
	if TerminationRefused(err) {
		why := fmt.Sprintf("%.500s", err)
		err = errors.Join(err, r.UpdateClaims(ctx, left, func(tx *state.Txn, m state.ClaimLookup) error {
			if m.Claim != nil {
				tx.CannotTerminate(m.Claim, why)
			}
			return nil
		}))
		r.flushOutbox(ctx)
	} else {
		for _, id := range left {
			r.RequeueWithBackoff(ClaimsToVerify, id) // as after a failed describe, or each retry would make two
		}
	}
	if err != nil {
		r.Log.ErrorContext(ctx, "termination will be tried again", "machines", len(left), "error", err)
	}
}

// TerminationRefused reports whether an error of a Terminator will last until somebody steps in.
func TerminationRefused(err error) bool {
	failure, ok := errors.AsType[*compute.Failure](err)
	return ok && failure.Cause != compute.Throttled || errors.Is(err, compute.ErrNotOurs)
}
