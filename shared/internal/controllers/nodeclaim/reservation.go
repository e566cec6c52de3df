package nodeclaim

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// followReservation prices a machine that EC2 has moved from its reservation to on-demand.
func followReservation(ctx context.Context, run *reconcile.Run, tx *state.Txn, c *state.NodeClaim, seen *compute.Instance) error {
	if seen == nil || !c.HasLeftReservation(*seen) {
		return nil
	}
	planner, err := run.Planner(ctx, tx.Catalog())
	if err != nil {
		return err
	}
	// With no known price it is left as it is, and the garbage collector brings it up again.
	if list, known := planner.OnDemandPrice(c.Labels[requirement.InstanceType]); known {
		tx.ConvertToOnDemand(c, list)
	}
	return nil
}
