// Package garbagecollection compares EC2 and IAM with the table. It removes what the deployment
// made and no longer needs, and finds the claims whose EC2 event was lost.
package garbagecollection

import (
	"context"
	"errors"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// period falls half a minute short, so that a sweep which runs a little early does not skip its turn.
const period = 10*time.Minute - 30*time.Second

// Cloud is what the controller needs of EC2 and IAM. It lists only what the deployment owns.
type Cloud interface {
	reconcile.Terminator
	reconcile.ResourceDeleter
	// Owned lists the instances that are not terminated or on their way there.
	Owned(ctx context.Context) ([]compute.Instance, error)
	// Instances describes any instances, and leaves out those that EC2 does not know.
	Instances(ctx context.Context, ids []string) ([]compute.Instance, error)
}

// Controller collects garbage.
type Controller struct{ Cloud Cloud }

// Collect runs if it is due, and notes that in the heartbeat. One part that fails does not stop the rest.
func (ctl *Controller) Collect(ctx context.Context, run *reconcile.Run, heartbeat *state.Heartbeat, takeover *state.Takeover) error {
	if heartbeat.Swept.Sub(heartbeat.Compared) < period {
		return nil
	}
	unknown, err := ctl.compare(ctx, run, heartbeat.Unknown)
	heartbeat.Unknown = unknown
	if err == nil {
		heartbeat.Compared = heartbeat.Swept
	}
	return errors.Join(err, ctl.collectTemplates(ctx, run), ctl.reclaimProfiles(ctx, run, takeover), ctl.collectProfiles(ctx, run))
}
