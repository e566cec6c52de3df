package provisioning

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// joinQueues keeps the place of pods that wait for a pool's or a quota's room, and gives it up once none does.
func (r reconciler) joinQueues(ctx context.Context) error {
	oldest := map[string]time.Time{}
	for _, u := range r.Plan.Unplaced {
		for _, queue := range u.Reason.Limits.Names() {
			if since, found := oldest[queue]; !found || u.Pod.CreationTimestamp.Time.Before(since) {
				oldest[queue] = u.Pod.CreationTimestamp.Time
			}
		}
	}
	if !r.Config.NeedsPodsQueued(oldest) {
		return nil
	}
	return r.Update(ctx, state.Scope{AnyPool: true}, func(tx *state.Txn) error {
		for _, queue := range tx.QueuePods(oldest) {
			r.Run.Requeue(reconcile.PendingRequests, queue) // its head has changed
		}
		return nil
	})
}
