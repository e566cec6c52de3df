package cycle

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// leaseTime is also how long a worker that dies holds up the next. The lease is renewed once less than renewBelow is left.
	leaseTime  = 30 * time.Second
	renewBelow = 20 * time.Second
	renewCheck = 4 * time.Second
	// maxWrites is how many calls to the API server overlap.
	maxWrites = 16
)

// ErrLeaseLost ends a cycle.
var ErrLeaseLost = errors.New("the lease has ended, or another worker has taken it")

// lease keeps two workers from planning for the same pods, or binding to the same Node. The table checks it in each
// transaction. The API server cannot, so calls to it are cancelled when the lease ends.
//
// A cycle takes the lease with its first write, so one that has nothing to do writes nothing. It may do so only if the status is
// still at the version that it began with. No other worker has then written anything, just as if the lease had been held all along.
type lease struct {
	holder string
	// free is the version of the status at which nobody held the lease.
	free int64
	// wanted is set once a transaction has tried to take it.
	wanted atomic.Bool
	// lost is done once the lease has ended, or is another's.
	lost context.Context
	lose context.CancelFunc

	mu sync.Mutex
	// end is known to be stored. expiry fires then.
	end    time.Time
	expiry *time.Timer
}

// extend returns the end that a transaction is to store, or ErrLeaseLost.
func (l *lease) extend(stored *state.ClusterStatus, now time.Time) (time.Time, error) {
	switch {
	case !l.isAvailable(stored):
		l.lose()
		return time.Time{}, ErrLeaseLost
	case stored.Holder != l.holder || stored.LeaseEnd.Sub(now) < renewBelow:
		return now.Add(leaseTime), nil
	}
	return stored.LeaseEnd, nil
}

// isAvailable reports whether the lease is ours, or may be taken.
func (l *lease) isAvailable(stored *state.ClusterStatus) bool {
	return stored.Holder == l.holder || stored.Version == l.free
}

// confirm notes an end that has been committed.
func (l *lease) confirm(end time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if end.After(l.end) {
		l.stopExpiry()
		l.end, l.expiry = end, time.AfterFunc(time.Until(end), l.lose)
	}
}

func (l *lease) stopExpiry() {
	if l.expiry != nil {
		l.expiry.Stop()
	}
}

func (l *lease) remaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.end)
}

// keepRenewing renews the lease, once it is held, however long a step computes or waits. It returns a function that stops it.
func (cy *Cycle) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(renewCheck); cy.LeaseErr() == nil; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if cy.lease.wanted.Load() && cy.lease.remaining() < renewBelow {
				_ = cy.Run.RetryOnConflict(ctx, func() error { return cy.renew(ctx) }) // it is tried again until the lease ends
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// renew runs beside the steps, so it touches nothing of the cycle but its lease.
func (cy *Cycle) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTime/3)
	defer cancel()
	var stored state.ClusterStatus
	if err := cy.Run.Store.Fill(ctx, &stored); err != nil {
		return err
	}
	now := time.Now().UTC()
	end, err := cy.lease.extend(&stored, now)
	if err != nil || stored.Holder != cy.lease.holder {
		return err
	}
	if !end.Equal(stored.LeaseEnd) {
		stored.LeaseEnd = end
		if err := cy.Run.Store.Commit(ctx, state.Change{Puts: []state.Record{&stored}}, now); err != nil {
			return err
		}
	}
	cy.lease.confirm(end)
	return nil
}

// LeaseErr is ErrLeaseLost once the cycle must stop.
func (cy *Cycle) LeaseErr() error {
	if cy.lease.lost != nil && cy.lease.lost.Err() != nil {
		return ErrLeaseLost
	}
	return nil
}

// Fence makes a transaction take the lease, or fail unless it is still ours, and stores the status with it.
func (cy *Cycle) Fence(tx *state.Txn) error {
	stored := tx.Cluster()
	if err := tx.Err(); err != nil {
		return err
	}
	end, err := cy.lease.extend(stored, tx.Now)
	if err != nil {
		return err
	}
	cy.lease.wanted.Store(true)
	ours := cy.statusOver(stored)
	ours.Again = stored.Again && stored.Holder == cy.lease.holder // a request from before this cycle began is served by it
	ours.Holder, ours.LeaseEnd = cy.lease.holder, end
	if state.SameJSON(ours, *stored) {
		tx.Check(stored)
	} else {
		*stored = ours
		tx.Put(stored)
	}
	return nil
}

// statusOver returns a copy of the cycle's status that can replace the stored one.
func (cy *Cycle) statusOver(stored *state.ClusterStatus) state.ClusterStatus {
	ours := cy.Status
	ours.Versioned, ours.Backoff = stored.Versioned, maps.Clone(ours.Backoff)
	return ours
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
		cy.lease.confirm(end)
	}
	return err
}

// Hold takes the lease, unless the cycle has it.
func (cy *Cycle) Hold(ctx context.Context) error {
	if err := cy.LeaseErr(); err != nil || cy.lease.remaining() > 0 {
		return err
	}
	return cy.Update(ctx, state.Scope{}, func(*state.Txn) error { return nil })
}

// UnderLease makes n calls to the API server, several at a time. A call that fails is noted, and does not stop the others.
// Calls must not touch the cycle or the view. If the lease is lost, those in progress are cancelled and the rest are not made.
func (cy *Cycle) UnderLease(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	if n == 0 {
		return nil
	}
	if err := cy.Hold(ctx); err != nil {
		return err
	}
	leased, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(cy.lease.lost, cancel)()
	var calls errgroup.Group
	calls.SetLimit(maxWrites)
	for i := 0; i < n && cy.LeaseErr() == nil; i++ {
		calls.Go(func() error { return call(leased, i) })
	}
	cy.NoteFailure(calls.Wait())
	return cy.LeaseErr()
}

// NoteFailure records an error that does not end the cycle.
func (cy *Cycle) NoteFailure(err error) {
	if err != nil {
		cy.failures = append(cy.failures, err)
	}
}
