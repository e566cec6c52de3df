package state

import "time"

// RequestNodeRelease asks the pods function to take our finalizer off the cluster's Nodes. The request lapses,
// so that a removal which was given up does not strip the Nodes that come later.
func (tx *Txn) RequestNodeRelease(within time.Duration) {
	tx.Freeze().ReleaseNodesBy = tx.Now.Add(within)
	tx.Put(tx.Freeze())
}

// MarkNodesReleased answers RequestNodeRelease.
func (tx *Txn) MarkNodesReleased() {
	tx.Freeze().ReleaseNodesBy = time.Time{}
	tx.Put(tx.Freeze())
}
