package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// handbackTimeout covers the time that the handback gives machines to join or to drain.
const handbackTimeout = 7 * time.Minute

// HandBack has the pods function give Karpenter its machines and its Lease, if a takeover has taken them.
// A cluster that does not answer holds up nothing unless it has machines: it may have been deleted first.
func HandBack(ctx context.Context, run *reconcile.Run) error {
	for began := time.Now(); ; {
		var takeover state.Takeover
		hasMachines := false
		err := run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
			t := tx.Takeover()
			if t.Phase != state.NotTakenOver {
				hasMachines = slices.ContainsFunc(tx.ClusterPools(), func(p *state.Pool) bool { return !tx.UsageOf(p.Name).Idle() })
			}
			if t.HandBack("the deployment was being removed, or its pods turned off", tx.Now) {
				tx.Put(t)
			}
			takeover = *t
			return nil
		})
		switch waited := time.Since(began); {
		case err != nil || takeover.Phase == state.NotTakenOver:
			return err
		case !hasMachines && waited > releaseTimeout:
			return nil
		case waited > handbackTimeout || reconcile.NearDeadline(ctx):
			return fmt.Errorf("the cluster's machines have not been handed back: %s. Mend that or, if the cluster is gone, terminate them; then destroy again",
				cmp.Or(takeover.Problem, takeover.Waiting, "the pods function did not answer"))
		}
		run.Requeue(reconcile.Mirror, reconcile.WholeCluster)
		if err := errors.Join(run.SendRequeues(ctx), retry.Sleep(ctx, poll)); err != nil {
			return err
		}
	}
}
