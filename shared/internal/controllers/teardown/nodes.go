package teardown

import (
	"context"
	"errors"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// releaseTimeout is how long a cluster that does not answer may hold up a destroy.
const releaseTimeout = 2 * time.Minute

// ReleaseNodes has the pods function, which alone can reach the cluster, take our finalizer off its Nodes.
// A failure is only logged: the cluster may have been deleted first, and that must not keep the deployment for ever.
func ReleaseNodes(ctx context.Context, run *reconcile.Run) {
	if err := awaitRelease(ctx, run); err != nil {
		run.Log.ErrorContext(ctx, "Nodes may still have the finalizer fleetwright/termination, and pods the annotation fleetwright/released-from", "error", err)
	}
}

func awaitRelease(ctx context.Context, run *reconcile.Run) error {
	err := run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		if !tx.Cluster().Seen.IsZero() {
			tx.RequestNodeRelease(releaseTimeout)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for {
		tx, err := run.Store.Begin(ctx, state.Scope{})
		if err != nil {
			return err
		}
		switch by := tx.Freeze().ReleaseNodesBy; {
		case by.IsZero():
			return tx.Err()
		case tx.Now.After(by) || reconcile.NearDeadline(ctx):
			return errors.New("the pods function did not answer in time")
		}
		run.Requeue(reconcile.NodeRelease, reconcile.WholeCluster)
		if err := errors.Join(run.SendRequeues(ctx), retry.Sleep(ctx, poll)); err != nil {
			return err
		}
	}
}
