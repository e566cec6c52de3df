// Package zonalshift stores the zones that Application Recovery Controller has shifted the cluster away from. Launches and moves then keep out of them.
// It asks each minute, since ARC's events are best effort.
package zonalshift

import (
	"context"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the controller needs of EKS and ARC.
type Cloud interface {
	// ZonalShifts lists those that are applied.
	ZonalShifts(ctx context.Context) ([]compute.ZonalShift, error)
}

// callTimeout leaves the sweep time for its other work when they do not answer.
const callTimeout = 10 * time.Second

// Reconcile notes in the heartbeat if the shifts cannot be read. The stored ones then run to their ends.
func Reconcile(ctx context.Context, run *reconcile.Run, cloud Cloud, config *state.Txn) error {
	heartbeat := config.Heartbeat()
	heartbeat.ShiftProblem = ""
	var shifts []compute.ZonalShift
	if run.Deployment.Pods {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		var err error
		if shifts, err = cloud.ZonalShifts(call); err != nil {
			run.Log.WarnContext(ctx, "zonal shifts were not read", "error", err)
			heartbeat.ShiftProblem = fmt.Sprintf("%.400s", err)
			return nil
		}
	}
	if len(shifts)+len(config.Unavailable().Shifts) == 0 {
		return nil
	}
	return run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		if tx.SetShifts(shifts) {
			run.RequeueCluster(reconcile.WholeCluster)
		}
		return nil
	})
}
