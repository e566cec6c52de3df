package garbagecollection

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// reclaimProfiles forgets the machines that were handed back and have since ended, so that their instance profiles can be collected.
func (ctl *Controller) reclaimProfiles(ctx context.Context, run *reconcile.Run, takeover *state.Takeover) error {
	lent := slices.Concat(slices.Collect(maps.Values(takeover.LentProfiles))...)
	if len(lent) == 0 || takeover.Phase == state.HandingBack || time.Since(takeover.Since) < youngest { // EC2 may not show the newest yet
		return nil
	}
	instances, err := ctl.Cloud.Instances(ctx, lent)
	if err != nil {
		return err
	}
	ended := map[string]bool{}
	for _, id := range lent {
		ended[id] = true
	}
	for _, instance := range instances {
		ended[instance.ID] = instance.State == compute.Terminated
	}
	return run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		tx.ReclaimProfiles(ended)
		return nil
	})
}
