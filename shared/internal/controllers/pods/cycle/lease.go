package cycle

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// leaseTime is also how long a worker that dies holds up the next. The lease is renewed once less than renewBelow is left.
	leaseTime  = 30 * time.Second
	renewBelow = 20 * time.Second
	// maxWrites is how many calls to the API server overlap.
	maxWrites = 16
)

// ErrLeaseLost ends a cycle.
var ErrLeaseLost = errors.New("another worker has taken over the lease")

// The lease keeps two workers from planning for the same pods, or binding to the same Node. The table checks it in each
// transaction. The API server cannot, so calls to it are cancelled when the lease ends.

// Acquire takes the lease, or else asks its holder for another cycle.
func (cy *Cycle) Acquire(ctx context.Context) (held bool, _ error) {
	holder := cy.Run.NewID()
	var retryAt time.Time
	err := cy.Run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		stored := tx.Cluster()
		retryAt = time.Time{}
		switch {
		case !stored.Held(tx.Now) || stored.Holder == holder:
			stored.Holder, stored.LeaseEnd, stored.Again = holder, tx.Now.Add(leaseTime), false
			tx.Put(stored)
		case !stored.Again:
			stored.Again, retryAt = true, stored.LeaseEnd // in case the holder dies
			tx.Put(stored)
		}
		cy.Status, cy.confirmedEnd = *stored, stored.LeaseEnd
		return nil
	})
	cy.Run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, retryAt)
	return err == nil && cy.Status.Holder == holder, err
}

// Fence makes a transaction fail unless the lease is still ours, and stores the status with it.
func (cy *Cycle) Fence(tx *state.Txn) error {
	stored := tx.Cluster()
	if stored.Holder != cy.Status.Holder {
		return errors.Join(tx.Err(), ErrLeaseLost)
	}
	ours := cy.Status
	ours.Versioned, ours.Again, ours.LeaseEnd, ours.Backoff = stored.Versioned, stored.Again, stored.LeaseEnd, maps.Clone(ours.Backoff)
	if ours.LeaseEnd.Sub(tx.Now) < renewBelow {
		ours.LeaseEnd = tx.Now.Add(leaseTime)
	}
	if state.SameJSON(ours, *stored) {
		tx.Check(stored)
	} else {
		*stored = ours
		tx.Put(stored)
	}
	return nil
}

// Update is a fenced transaction.
func (cy *Cycle) Update(ctx context.Context, scope state.Scope, decide func(*state.Txn) error) error {
	var end time.Time
	err := cy.Run.Update(ctx, scope, func(tx *state.Txn) error {
		if err := cy.Fence(tx); err != nil {
			return err
		}
		end = tx.Cluster().LeaseEnd
		return decide(tx)
	})
	if err == nil {
		cy.confirmedEnd = end
	}
	return err
}

// Release stores the status, gives up the lease, and asks for the next cycle unless one is on its way.
func (cy *Cycle) Release(ctx context.Context) error {
	var requeueAt time.Time
	err := cy.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		stored := tx.Cluster()
		requeueAt = cy.next
		if stored.Again {
			cy.NoteProgress() // somebody else's message asked for it
			requeueAt = tx.Now
		}
		if stored.NextPass.After(tx.Now) && !stored.NextPass.After(requeueAt) || requeueAt.Sub(tx.Now) > reconcile.MaxRequeueDelay {
			requeueAt = time.Time{}
		} else if !requeueAt.IsZero() {
			stored.NextPass = requeueAt.UTC()
		}
		stored.Holder, stored.LeaseEnd, stored.Again = "", time.Time{}, false
		tx.Put(stored)
		return nil
	})
	cy.Run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, requeueAt) // in place of those that the cycle's own commits asked for
	return err
}

// UnderLease makes n calls to the API server, several at a time. A call that fails is noted, and does not stop the others.
// Calls must not touch the cycle or the view.
func (cy *Cycle) UnderLease(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	const perRenewal = 8 * maxWrites
	for first := 0; first < n; first += perRenewal {
		if time.Until(cy.confirmedEnd) < renewBelow {
			if err := cy.Update(ctx, state.Scope{}, func(*state.Txn) error { return nil }); err != nil {
				return err
			}
		}
		leased, cancel := context.WithDeadline(ctx, cy.confirmedEnd)
		var calls errgroup.Group
		calls.SetLimit(maxWrites)
		for i := first; i < min(first+perRenewal, n); i++ {
			calls.Go(func() error { return call(leased, i) })
		}
		cy.NoteFailure(calls.Wait())
		cancel()
	}
	return nil
}

// NoteFailure records an error that does not end the cycle.
func (cy *Cycle) NoteFailure(err error) {
	if err != nil {
		cy.failures = append(cy.failures, err)
	}
}
