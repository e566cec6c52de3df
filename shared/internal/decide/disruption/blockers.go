package disruption

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Codes of the reasons for which a machine stays.
const (
	NotOpen          = "NotOpen"
	Busy             = "Busy"
	DoNotDisrupt     = "DoNotDisrupt"
	PodBudget        = "PodDisruptionBudget"
	ExpectsPods      = "ExpectsPods"
	Policy           = "ConsolidationPolicy"
	NotSettled       = "ConsolidateAfter"
	BudgetClosed     = "BudgetClosed"
	BufferRefill     = "BufferRefill"
	ZonalShift       = "ZonalShift"
	NoRoom           = "NoRoom"
	RollHalted       = "RollHalted"
	TooManyUnhealthy = "TooManyUnhealthy"
)

// firstPodsWait is how long kube-scheduler gets to use a Node that has just opened. It retries a pod within ten seconds.
const firstPodsWait = 15 * time.Second

// inSpiteOfShift holds the reasons that somebody has asked for, or that EC2 will enforce.
var inSpiteOfShift = []state.TerminationReason{state.Deleted, state.ScaledDown, state.Unwanted, state.ScheduledMaintenance}

// whyBusy says why no new move may take a machine.
func (g *Group) whyBusy(c *Candidate, reason state.TerminationReason) state.Reason {
	switch {
	case c.move != nil:
		return state.Reasonf(Busy, "move %s is ending it", c.move.ID)
	case c.Node != nil && c.Node.Deleting:
		return state.Reasonf(Busy, "its Node is being deleted")
	case reason == state.Deleted && g.endsAtOnce(c):
	case c.cooling && reason != state.Unhealthy:
		return state.Reasonf(Busy, "its last move was undone, and it is left alone for a while")
	case g.room == state.RoomForPods && (c.Node == nil || c.Joining()):
		return state.Reasonf(NotOpen, "its Node is still joining the cluster")
	}
	return state.Reason{}
}

// blocker says what keeps a machine from going for a reason, budgets aside. The zero Reason is nothing.
// passing is set for one that should soon lift by itself.
func (e *Evaluation) blocker(g *Group, c *Candidate, reason state.TerminationReason) (why state.Reason, passing bool) {
	switch {
	case e.tx.InShiftedZone(c.NodeClaim) && !slices.Contains(inSpiteOfShift, reason):
		return state.Reasonf(ZonalShift, "the cluster is shifted away from %s, and its machines are left alone until that ends", c.Zone()), false
	case c.Node == nil || g.idle || reason.Forced() || reason == state.ScaledDown:
		return state.Reason{}, false // the drain still heeds its pods' annotations and budgets
	case c.Node.Protected:
		return state.Reasonf(DoNotDisrupt, "it has the annotation karpenter.sh/do-not-disrupt: remove that to let it go"), false
	}
	grace := e.tx.GracePeriod(c.NodeClaim)
	switch {
	case reason == state.Empty, reason == state.Underutilized:
		if why := e.policyBlocker(g, c, reason); why.Code != "" {
			return why, false
		}
	case reason == state.Displaced: // nothing is wrong with the machine, so its pods may keep it
	case grace > 0:
		return state.Reason{}, false // as in Karpenter: the drain will end, whatever its pods say
	}
	if why, passing = e.Cluster.PodBlocker(c.ID); why.Code == "" && grace > 0 && e.RequeueAt(c.Node.LastPodExit.Add(-grace)) {
		why = state.Reasonf(Busy, "a pod is terminating, and the pool's terminationGracePeriod would cut its own grace period short")
	}
	return why, passing
}

func (e *Evaluation) policyBlocker(g *Group, c *Candidate, reason state.TerminationReason) state.Reason {
	d := &g.Spec.Disruption
	switch settled := c.settledAt(d.ConsolidateAfter.Value()); {
	case d.ConsolidateAfter == api.Never:
		return state.Reasonf(Policy, "the pool's consolidateAfter is Never")
	case reason == state.Underutilized && d.ConsolidationPolicy == "WhenEmpty":
		return state.Reasonf(Policy, "it has pods, and the pool's consolidationPolicy is WhenEmpty")
	case reason == state.Underutilized && c.Node.Refill:
		return state.Reasonf(BufferRefill, "a CapacityBuffer needed it after the last consolidation, so it stays until the cluster's requests change by a tenth")
	case e.Preview || c.move != nil: // pods that have ended since a move began only add to its savings
	case e.RequeueAt(settled):
		return state.Reasonf(NotSettled, "it is new, or a pod has come or gone within consolidateAfter, so it stays until %s", settled.UTC().Format("15:04:05 MST"))
	}
	return state.Reason{}
}

// settledAt returns when the machine will have been left alone for long enough.
func (c *Candidate) settledAt(consolidateAfter time.Duration) time.Time {
	opened, quiet := c.NodeClaim.Node.Opened.Add(max(consolidateAfter, firstPodsWait)), c.Node.LastPodEvent.Add(consolidateAfter)
	if consolidateAfter > 0 && quiet.After(opened) { // with none, an API server whose clock is ahead must not cause a wait
		return quiet
	}
	return opened
}

// isProtected reports whether an annotation or a PodDisruptionBudget asks for the machine to stay.
func isProtected(cluster Cluster, instanceID string, n *Node) bool {
	if n == nil {
		return false
	}
	why, passing := cluster.PodBlocker(instanceID)
	return n.Protected || why.Code != "" && !passing
}

// whyHalted says why a pool's failed boots keep a move from launching a replacement. After each pause, one machine is tried.
func (e *Evaluation) whyHalted(g *Group, machines int) state.Reason {
	boots, version := e.tx.UsageOf(g.Name).BootFailures, e.tx.ConfigVersionOf(g.Pool)
	trying := slices.ContainsFunc(g.launching, func(m *state.Move) bool { return m.Replacements > 0 })
	if g.Deleting() || !boots.Failing(version) || machines == 1 && !trying && !boots.Paused(version, e.tx.Now) {
		return state.Reason{}
	}
	return state.Reasonf(RollHalted, "its replacement would not join, so one machine is tried after each pause: %s", boots.Describe())
}

// whyStalled says why a group's outdated machines stay, if that needs a person.
func (e *Evaluation) whyStalled(g *Group) state.Reason {
	boots := e.tx.UsageOf(g.Name).BootFailures
	failing := !g.Deleting() && boots.Failing(e.tx.ConfigVersionOf(g.Pool))
	for _, c := range g.Candidates {
		outdated, why := Outdated(g.Pool, c.NodeClaim), c.Blocked
		switch {
		case failing && (outdated || why.Code == RollHalted):
			return state.Reasonf(RollHalted, "keeping the old machines, and trying one after each pause: %s", boots.Describe())
		case outdated && g.room == state.RoomInReplicas && !c.Expiring() && e.budget(g, state.Drifted) == 0:
			return state.Reasonf(BudgetClosed, "keeping the drifted machines until spec.disruption.budgets allow a replacement")
		case !outdated || g.leaving > g.stuck || !g.Static() && !g.Deleting():
		case why.Code == BudgetClosed && g.Deleting(), why.Code == DoNotDisrupt, why.Code == PodBudget, why.Code == NoRoom:
			return state.Reasonf(why.Code, "keeping %s: %s", c.ID, why.Message)
		}
	}
	return state.Reason{}
}
