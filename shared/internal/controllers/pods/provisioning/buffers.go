package provisioning

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// noteRefill comes before a launch, so that the launch's own transaction stores it.
func (r reconciler) noteRefill(demands []*cycle.Demand) {
	if slices.ContainsFunc(demands, func(d *cycle.Demand) bool { return r.Cluster().HasPlaceholders(d.Replicas) }) {
		r.Status.Buffers.NoteLaunch(r.Cluster().Requested(), time.Now().UTC())
	}
}

// noteConsolidation keeps the time of the last move that may have taken a buffer's room.
func (r reconciler) noteConsolidation() {
	for _, m := range r.Moves {
		if len(r.Cluster().Placeholders()) > 0 && m.Reason == state.Underutilized && m.Stage == state.Draining {
			r.Status.Buffers.Consolidated = time.Now().UTC().Truncate(time.Minute)
		}
	}
}

// reportBuffers stores how much of each buffer has room, and has the mirror show that in the cluster.
func (r reconciler) reportBuffers() {
	if len(r.Config.ServedBuffers()) == 0 {
		r.Status.Buffers = state.BufferStatus{}
		return
	}
	status, rooms, version := &r.Status.Buffers, r.Plan.BufferRooms(), r.Config.Buffers().Version
	if !maps.Equal(rooms, status.Rooms) || version != status.Version {
		status.Rooms, status.Version = rooms, version
		r.NoteProgress()
		r.Run.Requeue(reconcile.Mirror, reconcile.WholeCluster)
	}
}
