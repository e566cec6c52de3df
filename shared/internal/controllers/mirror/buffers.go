package mirror

import (
	"context"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/decide/buffer"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// importBuffers stores the CapacityBuffers if they have changed, and then has a cycle plan for them.
func (r *reconciler) importBuffers(ctx context.Context, config *state.Txn) (resolved []buffer.Resolved, changed bool, _ error) {
	all, err := r.client.Buffers(ctx)
	if err != nil {
		return nil, false, err
	}
	resolved = buffer.Resolve(all)
	record := func(stored state.Buffers) state.Buffers {
		if r.takeover.Phase != state.Serving { // they are of an earlier takeover
			stored.Items = nil
		}
		return buffer.Record(stored, all, resolved)
	}
	if state.SameJSON(record(*config.Buffers()), *config.Buffers()) {
		return resolved, false, config.Err()
	}
	r.run.Hops = 0
	r.run.Requeue(reconcile.Cluster, reconcile.WholeCluster)
	return resolved, true, r.commit(ctx, state.Scope{}, func(tx *state.Txn) {
		stored := tx.Buffers()
		*stored = record(*stored)
		tx.Put(stored)
	})
}

// serveBuffers brings the CapacityBuffers in, and their status out.
func (r *reconciler) serveBuffers(ctx context.Context, config *state.Txn) error {
	resolved, changed, err := r.importBuffers(ctx, config)
	if err != nil {
		return err
	}
	if kept := config.Buffers().Items; !changed && len(resolved) == 0 && len(kept) > 0 {
		return fmt.Errorf("CapacityBuffer %s went with a CRD, and the buffers' room is still kept: apply the CRD and any buffer, even one of no replicas", kept[0].Key())
	}
	found := config.Cluster().Buffers
	planned := !changed && found.Version == config.Buffers().Version
	return each(resolved, func(b buffer.Resolved) error {
		var room *state.BufferRoom
		if planned {
			room = new(found.Rooms[b.Key()])
		}
		_, err := kube.Edit(ctx, r.client, b.Object.Path()+"/status", b.Object, func(o *karpenter.CapacityBuffer) { o.Status = b.Status(room, config.Now) })
		return unlessChanged(err)
	})
}
