package consolidation

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// settleTime is how long after a change of its pods a cluster may still be in the middle of it. It is Karpenter's figure.
	settleTime = 15 * time.Second
	// drainTime is about how long a machine still runs once its replacement is ready.
	drainTime = 45 * time.Second
)

// ChangingUntil returns when pods will have been left alone for long enough on three quarters of the Nodes.
// A plan that is made before then may repack pods that are about to be deleted, or miss those that are about to come.
func ChangingUntil(cluster *scheduling.Cluster) time.Time {
	var events []time.Time
	for _, n := range cluster.Nodes() {
		events = append(events, n.LastPodEvent())
	}
	if len(events) == 0 {
		return time.Time{}
	}
	slices.SortFunc(events, time.Time.Compare)
	return events[len(events)*3/4].Add(settleTime)
}

// Postponed returns the method for a cluster that is changing.
func Postponed(until time.Time) disruption.Method {
	return func(e *disruption.Evaluation, g *disruption.Group) {
		e.RequeueAt(until)
		for _, c := range e.Candidates(g, state.Underutilized, func(*disruption.Candidate) bool { return true }) {
			c.Block(state.Reasonf(disruption.NotSettled, "pods are coming or going on many Nodes, and no move is planned in the middle of that"))
		}
	}
}

// paysTooLate holds back a move until it would earn back the time in which both its machines and their replacements run.
// Machines are taken to stay about as long again as they have so far, which is short in a pool whose demand swings.
func (s *search) paysTooLate(t *simulation.Trial) state.Reason {
	if s.Preview || s.Steady || s.minimumSavings() == 0 {
		return state.Reason{}
	}
	newest := newestOf(t)
	overlap := min(newest.NodeClaim.Node.Initialized.Sub(newest.Launched), state.MaxLaunching) + drainTime
	payback := time.Duration(float64(overlap) * float64(t.After) / float64(t.Before-t.After))
	if !s.RequeueAt(newest.Launched.Add(payback)) {
		return state.Reason{}
	}
	return state.Reasonf(PaysTooLate, "it is too new to be likely to stay until a move has earned back the time in which its replacement runs beside it")
}

// isGrowing reports whether a pool has bought room for growth that is still expected.
func (s *search) isGrowing(all *simulation.Trial) bool {
	growth := s.sim.Txn.Cluster().Growth[s.pool.Name]
	last := growth.Last()
	if growth.Expected(scheduling.GrowthHorizon) == (resources.Vector{}) || !s.RequeueAt(last.At.Add(scheduling.GrowthHorizon)) {
		return false
	}
	var requests resources.Vector
	for _, n := range all.Nodes {
		requests = requests.Plus(n.Requests())
	}
	return requests[resources.CPU] >= last.Millicores*95/100 || requests[resources.Memory] >= last.Memory*95/100
}

// withoutKeptRoom leaves out a growing pool's newest machines, which the next pods will fill, for as much room as it may buy ahead.
func (s *search) withoutKeptRoom(candidates []*disruption.Candidate, all *simulation.Trial) []*disruption.Candidate {
	if !s.isGrowing(all) {
		return candidates
	}
	room := scheduling.MaxGrowthShare * float64(all.Before)
	newestFirst := slices.SortedStableFunc(slices.Values(candidates), func(x, y *disruption.Candidate) int { return y.Launched.Compare(x.Launched) })
	return slices.DeleteFunc(newestFirst, func(c *disruption.Candidate) bool {
		if c.Move != "" || s.waste[c] > room || !s.RequeueAt(c.Launched.Add(scheduling.GrowthHorizon)) {
			return false
		}
		room -= s.waste[c]
		c.Block(state.Reasonf(KeptForGrowth, "the pool is growing, and its room is kept for the next pods"))
		return true
	})
}
