package reconcile

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// requeueChanged sets the requeues that a committed change calls for.
func (r *Run) requeueChanged(tx *state.Txn, change state.Change) {
	r.requeueMirror(tx, change)
	for _, record := range change.Puts {
		switch v := record.(type) {
		case *state.Request:
			r.RequeueAt(Requests, v.Name, v.Due(tx.Now))
		case *state.PendingEntry:
			r.requeueHeads(v.Limits.With(v.FormerLimits))
		case *state.Pool:
			r.RequeueCluster(WholeCluster)
		case *state.Pricing, *state.OverlayIndex:
			r.RequeueCluster(WholeCluster)
			r.Requeue(PendingRequests, AllPending)
		case *state.Move:
			r.requeueStaticPool(tx, v.Pool)
		case *state.Quota:
			if !v.IsEnforced() {
				r.Requeue(Quotas, v.Name)
			}
		case *state.Launch:
			r.RequeueAt(Launches, v.ID, v.Due(tx.Now))
			if v.IsClosed() {
				r.requeueAfterRelease(tx, v.ClaimTemplate.Pool, v.ClaimTemplate.Class())
			}
			if v.IsClosed() && v.ClaimTemplate.Owner == state.OwnedByPods {
				r.RequeueCluster(WholeCluster)
			}
		case *state.NodeClaim:
			r.RequeueAt(Claims, v.ID, v.Due(tx.Now))
			r.requeueStaticPool(tx, v.Pool)
			r.requeueStandby(tx, v)
			r.requeueNode(tx, v)
			if v.Terminating() {
				r.QueueTermination(v.ID)
			}
		}
	}
	for _, record := range change.Deletes {
		switch c := record.(type) {
		case *state.PendingEntry:
			r.requeueHeads(c.FormerLimits)
		case *state.NodeClaim:
			delete(r.terminations, c.ID)
			r.RequeueAt(Claims, c.ID, time.Time{})
			r.requeueAfterRelease(tx, c.Pool, c.Class())
			if c.Reserved() {
				r.Requeue(PendingRequests, AllPending)
			}
			r.requeueStaticPool(tx, c.Pool)
			if c.Joined() || c.Owner == state.OwnedByPods {
				r.RequeueCluster(c.ID)
			}
		}
	}
}

// requeueNode follows a machine that has begun to end, has drifted or has been adopted, if that matters to the cluster.
func (r *Run) requeueNode(tx *state.Txn, c *state.NodeClaim) {
	forPods := c.Owner == state.OwnedByPods
	if (forPods || c.Joined()) && (!c.Active() || c.Adopted.Equal(tx.Now)) || forPods && (c.Drifted() || c.Expiring()) {
		r.RequeueCluster(WholeCluster)
	}
}

// requeueAfterRelease requeues whatever may have been waiting for a machine to go or a launch to close.
func (r *Run) requeueAfterRelease(tx *state.Txn, pool, class string) {
	if c := tx.Class(class); c != nil && c.Deleting() {
		r.Requeue(Classes, class)
	}
	p := tx.Pool(pool)
	if p == nil {
		return
	}
	if tx.PoolNeedsReconcile(p) {
		r.Requeue(Pools, pool)
	}
	if tx.UsageOf(pool).Contention == state.Contended {
		r.Requeue(PendingRequests, pool)
	}
	r.RequeuePodsWaitingFor(tx, pool)
	if tx.NeedsStandbyUpdate(p) {
		r.Requeue(Standbys, pool)
	}
	for _, q := range tx.QuotasOver(pool) {
		r.RequeueWaitingFor(tx, q)
	}
}

func (r *Run) requeueStaticPool(tx *state.Txn, pool string) {
	if p := tx.Pool(pool); p != nil && tx.NeedsScalingOrRoll(p) {
		r.Requeue(StaticPools, pool)
	}
}

// requeueHeads has pools serve their pending queues, which a request has joined or left.
func (r *Run) requeueHeads(pools state.Queues) {
	for _, pool := range pools.Names() {
		r.Requeue(PendingRequests, pool)
	}
}
