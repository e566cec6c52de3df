package disruption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Replacements is what has become of those of a move.
type Replacements struct {
	// Setback says why they will not all come. Without one, they are ready.
	Setback string
	// Price is the move's After, as they were launched.
	Price api.Price
}

// Recheck decides whether a move for pods drains now, waits, or is undone. Its Nodes must have been tainted.
func Recheck(tx *state.Txn, in Input, m *state.Move, r Replacements) Command {
	e := newEvaluation(tx, in)
	g, set := e.machinesOf(m)
	c, settled := e.recheck(g, m, set)
	if c.Next != state.Undone && (settled || r.Setback != "") {
		c = e.commitOrUndo(g, c, set, cmp.Or(r.Setback, e.whyUnfit(m, set, r)))
	}
	if c.Next == state.Draining {
		c.After = int64(r.Price)
	} else if c.Next == state.Undone && c.Replacements > 0 && r.Setback == "" {
		c.WastedAttempts++
	}
	return c
}

// whyUnfit says why replacements that are ready will not do.
func (e *Evaluation) whyUnfit(m *state.Move, set []*Candidate, r Replacements) string {
	hasDrifted := func(c *state.NodeClaim) bool {
		return c.Move == m.ID && c.Drift.Reason != "" && Outdated(e.tx.Pool(c.Pool), c)
	}
	switch {
	case m.Reason == state.Underutilized && int64(r.Price) >= m.Before:
		return fmt.Sprintf("the replacements that EC2 chose come to $%s an hour, which saves nothing", r.Price)
	case !m.Reason.Forced() && slices.ContainsFunc(e.Claims, hasDrifted):
		return "a replacement has drifted too, so its pods would be moved twice"
	case !m.Reason.Forced() && m.Vacant && slices.ContainsFunc(set, (*Candidate).hasPods):
		return "a pod has come since it was planned, and might be moved to a Node that has drifted too"
	case m.RoomFirst && r.Setback == "":
		return e.Cluster.WhyNoRoom(m, set)
	}
	return ""
}

// commitOrUndo lets a move drain in spite of a lack of room only if it must.
func (e *Evaluation) commitOrUndo(g *Group, c Command, set []*Candidate, lack string) Command {
	switch {
	case lack == "" && !g.DrainNow:
	case g.DrainNow, c.Reason.Forced() && !c.RoomFirst, len(set) == 1 && e.hasRecovered(g) && e.isOverdue(set[0], c.Reason):
		c.RoomFirst = false
	default:
		return c.undo(lack)
	}
	c.Next = state.Draining
	return c
}

func (c Command) undo(cause string) Command {
	c.Next, c.Cause = state.Undone, cause
	return c
}

// machinesOf leaves out those that have ended for another reason.
func (e *Evaluation) machinesOf(m *state.Move) (of *Group, set []*Candidate) {
	for _, g := range e.groups {
		for _, c := range g.Candidates {
			if c.move == m {
				of, set = g, append(set, c)
			}
		}
	}
	return of, set
}

// recheck undoes a move whose reason no longer holds. Otherwise it leaves the move Launching, and reports whether only its room remains to be checked.
func (e *Evaluation) recheck(g *Group, m *state.Move, set []*Candidate) (c Command, settled bool) {
	c = Command{Move: new(*m), Next: state.Launching}
	switch {
	case len(set) == 0:
		return c.undo("its machines have ended for another reason"), false
	case !e.tx.Serves(g.Pool):
		return c.undo("the cluster is being handed back to Karpenter"), false
	case m.Room != g.room || !slices.Contains(g.reasons, m.Reason):
		return c.undo("its pool has been deleted, or applied again"), false
	case m.Reason == state.Drifted && !e.isChecked(g):
		return c, false
	case m.Reason == state.Unhealthy && g.tooManyUnhealthy().Code != "":
		return c.undo(g.tooManyUnhealthy().Message), false
	case m.Room == state.RoomForPods && !m.Reason.Forced() && e.allowedAmong(g, m.Reason, set) < 0:
		return c.undo(g.budgetClosed(m.Reason).Message), false
	}
	settled = true
	for _, machine := range set {
		if m.Reason != state.Underutilized && e.cause(g, machine, m.Reason) == "" {
			return c.undo(fmt.Sprintf("%s stays: it is no longer %s", machine.ID, m.Reason)), false
		}
		// A PodDisruptionBudget often allows no eviction for a moment, not least by our own moves.
		why, passing := e.blocker(g, machine, m.Reason)
		if why.Code != "" && (!passing || e.tx.Now.Sub(m.Started) > state.SlowDrain) {
			return c.undo(fmt.Sprintf("%s stays: %s", machine.ID, why.Message)), false
		}
		settled = settled && why.Code == ""
		c.Machines = append(c.Machines, machine.NodeClaim)
		c.Unreachable = m.Reason == state.Unhealthy && (machine.nodeNotReady() || !machine.Impaired.IsZero())
	}
	return c, settled
}
