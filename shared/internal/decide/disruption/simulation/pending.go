package simulation

import (
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// pendingShapes says, by shape, why a plan has no place for pending pods.
func pendingShapes(plan *scheduling.Plan) map[string]state.Reason {
	why := map[string]state.Reason{}
	for _, u := range plan.Unplaced {
		if u.Pod.Spec.NodeName == "" {
			why[u.Pod.Shape] = u.Reason
		}
	}
	return why
}

// behindPendingReplicas returns the pods of a trial whose topology rules keep one of their own replicas pending. The trial may
// find such a pod spare room that its own leaving opens. But the replica would take that, and the drain would wait for ever.
// A replacement is another matter, as it is kept for the pods that it was launched for.
func (s *Simulator) behindPendingReplicas(t *Trial) (contested []scheduling.Unplaced) {
	for _, where := range t.Placed {
		why, hasPendingReplica := s.pending[where.Pod.Shape]
		if n := s.Cluster.Node(where.Pod.Spec.NodeName); hasPendingReplica && where.Demand < 0 && n != nil &&
			surge.ObstacleOf(s.Cluster, s.Txn, s.claims[n.InstanceID()], where.Pod.Pod, s.Txn.Now) == surge.Topology {
			contested = append(contested, scheduling.Unplaced{Pod: where.Pod, Reason: why})
		}
	}
	return contested
}
