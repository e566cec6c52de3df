package disruption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Method starts the moves of one reason in a group.
type Method func(*Evaluation, *Group)

// methods is in the order of urgency, since earlier ones get the budget and the room.
var methods = []struct {
	reason state.TerminationReason
	run    Method
}{
	{state.Unhealthy, (*Evaluation).repair},
	{state.Unwanted, (*Evaluation).endUnwanted},
	{state.Empty, (*Evaluation).endEmpty},
	{state.ScheduledMaintenance, (*Evaluation).avoidMaintenance},
	{state.Expired, (*Evaluation).replaceExpired},
	{state.Deleted, (*Evaluation).retire},
	{state.Drifted, (*Evaluation).replaceDrifted},
	{state.DaemonSetDoesNotFit, (*Evaluation).replaceCrowded},
	{state.Displaced, (*Evaluation).returnDisplaced},
	{state.ScaledDown, (*Evaluation).scaleDown},
	{state.Underutilized, func(e *Evaluation, g *Group) { e.Consolidate(e, g) }},
}

// cause says why a reason applies to a machine, or returns "". It is asked again before the machine drains.
func (e *Evaluation) cause(g *Group, c *Candidate, reason state.TerminationReason) string {
	switch n := c.Node; {
	case reason == state.Unhealthy:
		return g.fault(c).What
	case reason == state.Unwanted && n != nil && n.Unused:
		return "it is empty, and the pods that it has room for cannot leave their machine"
	case reason == state.Unwanted && g.room == state.RoomInReplicas && !c.IsReady() && (c.Expired || e.isDrifted(g, c)):
		return "it drifted or expired before it was ready"
	case reason == state.Empty && n != nil && n.Empty:
		return "it is empty"
	case reason == state.ScheduledMaintenance && c.Maintenance.Imminent:
		return c.Maintenance.Describe()
	case reason == state.Expired && c.Expired:
		return fmt.Sprintf("it has outlived its expireAfter of %s", c.Spec.ExpireAfter)
	case reason == state.Deleted:
		return "its pool was deleted"
	case reason == state.Drifted && g.idle:
		return c.WhyOutdated(g.Spec.Standby, e.tx.Now)
	case reason == state.Drifted && e.isDrifted(g, c):
		return "it has drifted: " + c.Drift.Message
	case reason == state.DaemonSetDoesNotFit && n != nil && n.StrandedDaemonSet != "":
		return "it has no room for DaemonSet " + n.StrandedDaemonSet
	case reason == state.Displaced && e.tx.WeightOf(c.DisplacedFrom()) > e.tx.WeightOf(g.Name):
		return fmt.Sprintf("its pods came from the heavier pool %q, which has room again", c.DisplacedFrom())
	}
	return ""
}

// candidatesFor returns the machines that a reason applies to, and that may go.
func (e *Evaluation) candidatesFor(g *Group, reason state.TerminationReason) []*Candidate {
	return e.Candidates(g, reason, func(c *Candidate) bool { return e.cause(g, c, reason) != "" })
}

// isDrifted waits until the machines have been compared with the latest edit, as their marks may be out of date before.
func (e *Evaluation) isDrifted(g *Group, c *Candidate) bool {
	return c.Drift.Reason != "" && rolls(g.Pool, g.owner) && e.isChecked(g)
}

func (e *Evaluation) isChecked(g *Group) bool { return g.Checked == e.tx.ConfigVersionOf(g.Pool) }

// endUnwanted ends the machines that never came into use. No budget counts them, as they hold no work.
func (e *Evaluation) endUnwanted(g *Group) {
	for _, c := range e.candidatesFor(g, state.Unwanted) {
		e.startWithoutRoom(g, state.Unwanted, []*Candidate{c}, e.cause(g, c, state.Unwanted))
	}
}

// endEmpty takes first the Nodes that are not Ready, since they use up the budget for as long as they stay, and then the dearest.
func (e *Evaluation) endEmpty(g *Group) {
	empty := e.candidatesFor(g, state.Empty)
	slices.SortStableFunc(empty, func(x, y *Candidate) int { return cmp.Compare(y.Price, x.Price) })
	e.moveAll(g, state.Empty, slices.DeleteFunc(slices.Clone(empty), func(c *Candidate) bool { return !c.nodeNotReady() }))
	e.moveAll(g, state.Empty, slices.DeleteFunc(empty, (*Candidate).nodeNotReady))
}

func (e *Evaluation) avoidMaintenance(g *Group) {
	e.moveAll(g, state.ScheduledMaintenance, e.candidatesFor(g, state.ScheduledMaintenance))
}

func (e *Evaluation) replaceExpired(g *Group) {
	e.moveAll(g, state.Expired, longestFirst(e.candidatesFor(g, state.Expired)))
}

func (e *Evaluation) replaceDrifted(g *Group) {
	drifted := longestFirst(e.candidatesFor(g, state.Drifted))
	if u := e.tx.UsageOf(g.Name); g.room == state.RoomInReplicas && e.surplus(g) > 0 {
		// Scaling down takes drifted machines first. But one that is booting anyway may as well replace one.
		drifted = drifted[:min(len(drifted), max(u.Active-u.Ready-len(g.launching), 0))]
	}
	e.moveAll(g, state.Drifted, drifted)
}

func (e *Evaluation) replaceCrowded(g *Group) {
	e.moveAll(g, state.DaemonSetDoesNotFit, e.candidatesFor(g, state.DaemonSetDoesNotFit))
}

func longestFirst(candidates []*Candidate) []*Candidate {
	slices.SortStableFunc(candidates, func(x, y *Candidate) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	return candidates
}

// endsAtOnce reports whether nothing is worth waiting for, on a machine of a deleted pool.
func (g *Group) endsAtOnce(c *Candidate) bool { return g.DrainNow || !c.IsReady() || !c.Joined() }

// retireUninitialized starts a move with room first for a Node that has got pods before it was initialized, and reports whether it could.
// That waits for no budget, since the machine's readyTimeout may soon end it.
func (e *Evaluation) retireUninitialized(g *Group, c *Candidate) bool {
	if g.DrainNow || c.cooling || !c.hasPods() {
		return false
	}
	set := []*Candidate{c}
	room := e.findRoom(g, state.Deleted, set, false)
	if room.Shortage == NoShortage {
		e.Start(g, state.Deleted, set, room, e.cause(g, c, state.Deleted))
	}
	return room.Shortage == NoShortage
}

// retire ends the machines of a deleted pool. Those that ask to stay go last, since a drain that waits uses up the budget.
func (e *Evaluation) retire(g *Group) {
	var atOnce, free, protected []*Candidate
	for _, c := range e.candidatesFor(g, state.Deleted) {
		switch {
		case g.endsAtOnce(c):
			if !e.retireUninitialized(g, c) {
				atOnce = append(atOnce, c)
			}
		case isProtected(e.Cluster, c.ID, c.Node):
			protected = append(protected, c)
		default:
			free = append(free, c)
		}
	}
	if len(atOnce) > 0 {
		e.startWithoutRoom(g, state.Deleted, atOnce, e.cause(g, atOnce[0], state.Deleted))
	}
	e.moveAll(g, state.Deleted, slices.Concat(free, protected))
}
