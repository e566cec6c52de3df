package reconcile

import "github.com/fleetwright/fleetwright/shared/internal/state"

// RequeueWaitingFor requeues whatever waits for a quota: its queue of requests, pods, static pools and standbys.
func (r *Run) RequeueWaitingFor(tx *state.Txn, q *state.Quota) {
	if !q.Head.IsZero() {
		r.Requeue(PendingRequests, q.Queue())
	}
	r.RequeuePodsWaitingFor(tx, q.Queue())
	r.RequeuePoolsWaitingFor(tx, q.Queue())
}

// RequeuePodsWaitingFor asks for a pass over the cluster if pods are in a pending queue.
func (r *Run) RequeuePodsWaitingFor(tx *state.Txn, queue string) {
	if !tx.PodsIn(queue).IsZero() {
		r.RequeueCluster(WholeCluster)
	}
}

// RequeuePoolsWaitingFor requeues the static pools and the standbys that wait behind a pending queue.
func (r *Run) RequeuePoolsWaitingFor(tx *state.Txn, queue string) {
	var usages []*state.Usage
	if name, ofQuota := state.QuotaOfQueue(queue); ofQuota {
		usages = tx.UsagesUnder(tx.QuotaRecord(name))
	} else {
		usages = append(usages, tx.UsageOf(queue))
	}
	for _, u := range usages {
		if u.Blocked.Limits.Has(queue) {
			r.Requeue(StaticPools, u.Pool)
		}
		if u.Standby.Blocked.Limits.Has(queue) {
			r.Requeue(Standbys, u.Pool)
		}
	}
}

// requeueStandby follows a change of a standby machine, or its adoption.
func (r *Run) requeueStandby(tx *state.Txn, c *state.NodeClaim) {
	p := tx.Pool(c.Pool)
	if p == nil || c.Owner != state.OwnedByStandby && !c.Adopted.Equal(tx.Now) {
		return
	}
	if tx.NeedsStandbyUpdate(p) {
		r.Requeue(Standbys, p.Name)
	}
	if len(tx.UsageOf(p.Name).Standby.Untagged) > 0 {
		r.Requeue(AdoptedTags, p.Name)
	}
	if !c.Active() || !c.IsReady() {
		return
	}
	// A request may have been waiting for it, or have more to adopt than one transaction took.
	if tx.UsageOf(p.Name).Contention == state.Contended {
		r.Requeue(PendingRequests, p.Name)
	}
	for _, q := range tx.QuotasOver(p.Name) {
		if !q.Head.IsZero() {
			r.Requeue(PendingRequests, q.Queue())
		}
	}
}
