// Package prices keeps up what effective prices need besides the catalog: which NodeOverlays conflict,
// and the count of the machines that use commitments.
package prices

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reconcile does what is due.
func Reconcile(ctx context.Context, run *reconcile.Run) error {
	return run.Update(ctx, state.Scope{All: true}, func(tx *state.Txn) error {
		if needsCheck(tx.Snapshot) {
			planner, err := run.Planner(ctx, tx.Catalog())
			if err != nil {
				return err
			}
			tx.RecordOverlayCheck(planner.OverlayConflicts(tx))
		}
		pools := tx.PoolsToCount()
		for _, pool := range pools[:min(len(pools), poolsPerChange)] {
			claims, err := store.Collect(run.Store.Claims(ctx, pool))
			if err != nil {
				return err
			}
			tx.RebuildOnDemandIndex(pool, claims)
		}
		return nil
	})
}

// poolsPerChange keeps a transaction small. The next sweep counts the rest.
const poolsPerChange = 20

// IsDue reports whether Reconcile has work.
func IsDue(s *state.Snapshot) bool { return needsCheck(s) || len(s.PoolsToCount()) > 0 }

func needsCheck(s *state.Snapshot) bool {
	return len(s.OverlayIndex().Entries) > 0 && s.OverlayIndex().Inputs != s.OverlayInputs()
}
