package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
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

// stillOwned lists the deployment's instances without those that have been handed back, on which EC2 may show our tags for a while.
func stillOwned(ctx context.Context, run *reconcile.Run, cloud Cloud) ([]compute.Instance, error) {
	owned, err := cloud.Owned(ctx)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, instance := range owned {
		ids = append(ids, instance.ID)
	}
	machines, err := run.Store.LookUpClaims(ctx, ids...)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(owned, func(instance compute.Instance) bool { return machines[instance.ID].Index.HandedBack }), nil
}
