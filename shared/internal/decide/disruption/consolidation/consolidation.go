// Package consolidation searches for machines whose pods would cost less elsewhere (search.go), by enough to be worth
// the evictions (savings.go, pacing.go, balanced.go), and at a time when that will last (timing.go). It is pure.
package consolidation

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Codes of the reasons for which consolidation keeps a machine, besides those of package disruption.
const (
	SavesTooLittle  = "SavesTooLittle"
	EvictsTooMany   = "EvictsTooMany"
	PaysTooLate     = "PaysTooLate"
	KeptForGrowth   = "KeptForGrowth"
	TooFewSpotTypes = "TooFewSpotTypes"
	NotExamined     = "NotExamined"
)

// Method returns the one that repacks machines which cost more than their pods need.
func Method(sim *simulation.Simulator) disruption.Method {
	return Interruptible(sim, func() bool { return false })
}

// Interruptible is Method with a search that stops once it is told to. The moves that it has found by then stand.
func Interruptible(sim *simulation.Simulator, interrupted func() bool) disruption.Method {
	return func(e *disruption.Evaluation, g *disruption.Group) {
		candidates := e.Candidates(g, state.Underutilized, func(c *disruption.Candidate) bool {
			free := c.Blocked.Code == "" || c.Blocked.Code == disruption.BudgetClosed && !c.Node.Empty // the budget for drift may be the stricter
			return free && !interrupted()
		})
		if most := min(e.Allowed(g, state.Underutilized), disruption.MaxClaims); most > 0 && len(candidates) > 0 && !interrupted() {
			s := &search{Evaluation: e, sim: sim, pool: g, interrupted: interrupted, waste: map[*disruption.Candidate]float64{}}
			all := sim.TrialOf(slices.DeleteFunc(slices.Clone(g.Candidates), func(m *disruption.Candidate) bool {
				return m.Node == nil || m.Joining() || m.Chosen || m.Blocked.Code == disruption.Busy
			}))
			s.pacing, s.weightPrice = s.pacingOf(all), s.priceOfWeight(all)
			for _, set := range s.setsOf(s.withoutKeptRoom(candidates, all), most) {
				s.enqueue(set)
			}
			s.run()
		}
		e.Postpone(g, state.Underutilized, candidates)
	}
}

// yield returns what a trial saves for each pod that it evicts.
func yield(t *simulation.Trial) float64 { return float64(t.Before-t.After) / float64(max(t.Pods, 1)) }

// refuse notes why a machine stays. Why a larger set does says little about any one of them.
func refuse(t *simulation.Trial, why state.Reason) {
	if len(t.Candidates) == 1 {
		t.Candidates[0].Block(why)
	}
}
