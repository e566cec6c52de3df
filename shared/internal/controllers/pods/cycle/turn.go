package cycle

import (
	"context"
	"errors"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// seenPrecision is how old the stored Seen may grow before it alone is worth a write. Every second sweep then makes one.
const seenPrecision = 100 * time.Second

// TakeTurn calls serve and stores the status, or else asks the worker that holds the lease for another cycle.
// It returns ErrLeaseLost if another worker has come in between.
func (cy *Cycle) TakeTurn(ctx context.Context, serve func()) error {
	if free, err := cy.begin(ctx); err != nil || !free {
		return err
	}
	stopRenewing := cy.keepRenewing(ctx)
	serve()
	stopRenewing()
	defer cy.lease.stopExpiry()
	cy.evaluated = cy.Status.Evaluated
	return cy.end(ctx)
}

func (cy *Cycle) begin(ctx context.Context) (free bool, _ error) {
	var retryAt time.Time
	err := cy.Run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		stored := tx.Cluster()
		if free = !stored.Held(tx.Now); !free && !stored.Again {
			stored.Again, retryAt = true, stored.LeaseEnd // in case the holder dies
			tx.Put(stored)
		}
		cy.Status = *stored
		return nil
	})
	if !free {
		cy.Run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, retryAt)
	}
	if cy.evaluated.After(cy.Status.Evaluated) {
		cy.Status.Evaluated = cy.evaluated
	}
	cy.lease.holder, cy.lease.free = cy.Run.NewID(), cy.Status.Version
	cy.lease.lost, cy.lease.lose = context.WithCancel(context.Background())
	return free, err
}

// end stores the status, gives up the lease, and asks for the next cycle unless one is on its way.
func (cy *Cycle) end(ctx context.Context) error {
	var requeueAt time.Time
	interrupted := cy.LeaseErr()
	err := cy.Run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		stored := tx.Cluster()
		if !cy.lease.isAvailable(stored) {
			return errors.Join(tx.Err(), ErrLeaseLost)
		}
		ours := cy.statusOver(stored)
		ours.Holder, ours.LeaseEnd, ours.Again = "", time.Time{}, false
		requeueAt = cy.next
		if stored.Again && stored.Holder == cy.lease.holder {
			cy.NoteProgress() // somebody else's message asked for it
			requeueAt = tx.Now
		}
		if stored.NextCycle.After(tx.Now) && !stored.NextCycle.After(requeueAt) || requeueAt.Sub(tx.Now) > reconcile.MaxRequeueDelay {
			requeueAt = time.Time{}
		} else if !requeueAt.IsZero() {
			ours.NextCycle = requeueAt.UTC()
		}
		if isWorthStoring(ours, stored) {
			*stored = ours
			tx.Put(stored)
		}
		return nil
	})
	cy.Run.RequeueAt(reconcile.Cluster, reconcile.WholeCluster, requeueAt) // in place of those that the cycle's own commits asked for
	return errors.Join(err, interrupted)
}

// isWorthStoring is false if a status differs from the stored one only in when the cycle ran.
func isWorthStoring(ours state.ClusterStatus, stored *state.ClusterStatus) bool {
	if ours.Seen.Sub(stored.Seen) >= seenPrecision {
		return true
	}
	ours.Seen, ours.NodesSeen, ours.Evaluated = stored.Seen, stored.NodesSeen, stored.Evaluated
	return !state.SameJSON(ours, *stored)
}
