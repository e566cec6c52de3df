package disruption

import (
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxReplacing bounds a static pool's forced moves, and its others, whatever its budget, so that its usage item stays small.
const maxReplacing = state.MaxShortlist / 2

// budget returns how many of a group's machines may be out of service for a reason. Budgets know only Karpenter's three.
func (e *Evaluation) budget(g *Group, reason state.TerminationReason) int {
	if !reason.IsConsolidation() {
		reason = state.Drifted
	}
	return budget.AllowedFor(string(reason), g.Spec.Disruption.Budgets, g.size, e.tx.Now)
}

// Allowed returns how many more of a group's machines may go for a reason.
func (e *Evaluation) Allowed(g *Group, reason state.TerminationReason) int {
	allowed := math.MaxInt
	switch left := e.budget(g, reason) - g.leaving - g.unready; {
	case e.Preview, g.idle, g.DrainNow, reason == state.Unhealthy, reason == state.ScheduledMaintenance, reason == state.Unwanted:
	case reason == state.Expired && g.room == state.RoomInReplicas:
		// Machines that were launched together expire together. A budget sets their pace, but cannot stop them.
		allowed = max(left, 1-(g.leaving-g.stuck-g.waiting(false)))
	case reason != state.Expired:
		allowed = left
	}
	if g.room == state.RoomInReplicas {
		return min(allowed, maxReplacing-g.waiting(reason.Forced()))
	}
	return allowed
}

// waiting counts the moves that wait for room, either those with a forced reason or the others.
func (g *Group) waiting(forced bool) (moves int) {
	for _, m := range g.launching {
		moves += count(m.Reason.Forced() == forced)
	}
	return moves
}

// allowedAmong is Allowed for some machines. Ending a Node that is not Ready takes no more out of service.
func (e *Evaluation) allowedAmong(g *Group, reason state.TerminationReason, candidates []*Candidate) int {
	allowed := e.Allowed(g, reason)
	if allowed < math.MaxInt-g.unready && !slices.ContainsFunc(candidates, func(c *Candidate) bool { return !c.nodeNotReady() }) {
		allowed += g.unready
	}
	return allowed
}

func (g *Group) budgetClosed(reason state.TerminationReason) state.Reason {
	return state.Reasonf(BudgetClosed, "spec.disruption.budgets let no more machines go as %s, with %d of %d leaving or not Ready: wait, or raise them",
		reason, g.leaving+g.unready, g.size)
}

// Postpone notes why a method did not get to some machines.
func (e *Evaluation) Postpone(g *Group, reason state.TerminationReason, candidates []*Candidate) {
	why := state.Reasonf(Busy, "other machines of the pool go first")
	if e.Allowed(g, reason) <= 0 {
		why = g.budgetClosed(reason)
	}
	for _, c := range candidates {
		c.Block(why)
	}
}
