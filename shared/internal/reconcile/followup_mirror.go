package reconcile

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// requeueMirror has the cluster shown what a committed change did to its objects and their machines.
func (r *Run) requeueMirror(tx *state.Txn, change state.Change) {
	if !r.Deployment.Pods {
		return
	}
	records := slices.Concat(change.Puts, change.Deletes)
	for _, e := range change.Events {
		records = append(records, e.Subject) // a tombstone does not say where its object came from
	}
	if slices.ContainsFunc(records, func(record state.Record) bool { return isMirrored(tx, record) }) {
		r.Requeue(Mirror, WholeCluster)
	}
}

func isMirrored(tx *state.Txn, record state.Record) bool {
	switch v := record.(type) {
	case *state.Class:
		return v.FromCluster()
	case *state.Pool:
		return v.FromCluster()
	case *state.NodeClaim:
		return tx.PoolRecord(v.Pool).FromCluster()
	case *state.Move:
		return v.Reason.IsConsolidation() && tx.PoolRecord(v.Pool).FromCluster()
	case *state.SavingsReport:
		return tx.Takeover().Phase == state.Serving
	case *state.OverlayIndex:
		return slices.ContainsFunc(tx.AllOverlays(), (*state.Overlay).FromCluster)
	}
	return false
}
