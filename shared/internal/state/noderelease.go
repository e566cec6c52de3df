package state

import "time"

// leavingTime outlasts the rest of a stack's deletion.
const leavingTime = time.Hour

// IsLeaving reports whether the pods function is about to be removed.
func (g *LaunchFreeze) IsLeaving(now time.Time) bool { return now.Before(g.LeavingUntil) }

// RequestNodeRelease asks the pods function to take our finalizer off the cluster's Nodes. The request lapses,
// so that a removal which was given up does not strip the Nodes that come later.
func (tx *Txn) RequestNodeRelease(within time.Duration) {
	tx.Freeze().ReleaseNodesBy, tx.Freeze().LeavingUntil = tx.Now.Add(within), tx.Now.Add(leavingTime)
	tx.Put(tx.Freeze())
}

// MarkNodesReleased answers RequestNodeRelease.
func (tx *Txn) MarkNodesReleased() {
	tx.Freeze().ReleaseNodesBy = time.Time{}
	tx.Put(tx.Freeze())
}
