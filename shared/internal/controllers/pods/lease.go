package pods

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

var errLeaseLost = errors.New("another worker has taken over the pass")

// lease keeps two workers from planning for the same pods, or binding to the same Node. The table checks it in each
// transaction. The API server cannot, so calls to it are cancelled when the lease ends.
type lease struct {
	// status is the stored record with this pass's changes.
	status state.ClusterStatus
	// confirmedEnd is an end of the lease that is known to be stored.
	confirmedEnd time.Time
}

// acquire takes the lease, or else asks its holder for another pass.
func (p *pass) acquire(ctx context.Context) (held bool, _ error) {
	holder := p.run.NewID()
	var retryAt time.Time
	err := p.run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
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
		p.status, p.confirmedEnd = *stored, stored.LeaseEnd
		return nil
	})
	p.run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, retryAt)
	return err == nil && p.status.Holder == holder, err
}

// fence makes a transaction fail unless the lease is still ours, and stores the status with it.
func (p *pass) fence(tx *state.Txn) error {
	stored := tx.Cluster()
	if stored.Holder != p.status.Holder {
		return errors.Join(tx.Err(), errLeaseLost)
	}
	ours := p.status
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

// update is a fenced transaction.
func (p *pass) update(ctx context.Context, scope state.Scope, decide func(*state.Txn) error) error {
	var end time.Time
	err := p.run.Update(ctx, scope, func(tx *state.Txn) error {
		if err := p.fence(tx); err != nil {
			return err
		}
		end = tx.Cluster().LeaseEnd
		return decide(tx)
	})
	if err == nil {
		p.confirmedEnd = end
	}
	return err
}

// release stores the status, gives up the lease, and asks for the next pass unless one is on its way.
func (p *pass) release(ctx context.Context) error {
	var requeueAt time.Time
	err := p.update(ctx, state.Scope{}, func(tx *state.Txn) error {
		stored := tx.Cluster()
		requeueAt = p.next
		if stored.Again {
			p.noteProgress() // somebody else's message asked for it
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
	p.run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, requeueAt) // in place of those that the pass's own commits asked for
	return err
}

// underLease makes n calls to the API server, several at a time. A call that fails is noted, and does not stop the others.
// Calls must not touch the pass or the view.
func (p *pass) underLease(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	const perRenewal = 8 * maxWrites
	for first := 0; first < n; first += perRenewal {
		if time.Until(p.confirmedEnd) < renewBelow {
			if err := p.update(ctx, state.Scope{}, func(*state.Txn) error { return nil }); err != nil {
				return err
			}
		}
		leased, cancel := context.WithDeadline(ctx, p.confirmedEnd)
		var calls errgroup.Group
		calls.SetLimit(maxWrites)
		for i := first; i < min(first+perRenewal, n); i++ {
			calls.Go(func() error { return call(leased, i) })
		}
		p.noteFailure(calls.Wait())
		cancel()
	}
	return nil
}

func (p *pass) noteFailure(err error) {
	if err != nil {
		p.failures = append(p.failures, err)
	}
}
