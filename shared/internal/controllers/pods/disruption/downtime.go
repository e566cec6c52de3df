package disruption

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxCannotSurge bounds the pods that the report names.
const maxCannotSurge = 200

// reportCannotSurge names the pods that a move would evict before their successors start. It has those of every Deployment
// that can spare none. Other workloads' pods come and go too often to be stored, so it has those only once a move has their machine.
func reportCannotSurge(report *state.SavingsReport, sim *simulation.Simulator) {
	if sim.Txn.Cluster().PatchDenied {
		return // no pod can, which status says
	}
	moving := map[string]bool{}
	moves := slices.Clone(report.Next)
	for _, m := range sim.Moves {
		moves = append(moves, *m)
	}
	for _, m := range moves {
		for _, id := range m.Claims {
			moving[id] = moving[id] || m.Stage != state.Undone
		}
	}
	for _, c := range sim.Claims {
		n := sim.Cluster.NodeOf(c.ID)
		if n == nil || c.Owner == state.OwnedByRequest {
			continue
		}
		for _, p := range n.ReschedulablePods() {
			if d := sim.Cluster.DeploymentOf(p.Pod); d == nil && !moving[c.ID] || d != nil && !surge.NeedsAll(d) {
				continue
			}
			switch why := surge.ObstacleOf(sim.Cluster, sim.Txn, c, p.Pod, sim.Txn.Now); {
			case why == "", why == surge.Protected:
			case len(report.CannotSurge) < maxCannotSurge:
				report.CannotSurge = append(report.CannotSurge, state.UnsurgedPod{Namespace: p.Namespace, Name: p.Name, Reason: string(why), Message: why.Explain()})
			default:
				report.CannotSurgeOmitted++
			}
		}
	}
}
