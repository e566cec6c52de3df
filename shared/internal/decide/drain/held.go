package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// roomNotice is how long before a held pod's deletion its room is launched.
const roomNotice = 10 * time.Minute

// Held returns a test of whether a pod needs no room elsewhere yet, although its machine is ending or is to be.
// An annotation, a PodDisruptionBudget, a webhook or a failed successor keeps it there, perhaps for days, and that room would stand idle meanwhile. claims is by id.
func Held(cluster *scheduling.Cluster, config *state.Txn, claims map[string]*state.NodeClaim, now time.Time) func(*scheduling.Pod) bool {
	return func(p *scheduling.Pod) bool {
		n := cluster.Node(p.Spec.NodeName)
		return n != nil && claims[n.InstanceID()] != nil && Input{Claim: claims[n.InstanceID()], Cluster: cluster, Config: config, Now: now}.isHeld(n, p)
	}
}

func (in Input) isHeld(n *scheduling.Node, p *scheduling.Pod) bool {
	c, now := in.Claim, in.Now
	awaitsRepair := c.Active() && !c.Impaired.IsZero() // one that already drains is not repaired, so only its deadline counts
	if p.DeletionTimestamp != nil || n.Condition(corev1.NodeReady).Status != corev1.ConditionTrue || awaitsRepair {
		return false
	}
	protected, _ := scheduling.Protection(p.Pod, now)
	refusal := in.BudgetRefusal(p.Pod)
	if refusal.Lasting && in.maySurge(p.Pod) {
		refusal = Refusal{} // the budget is met once its successor runs beside it
	}
	refusal = refusal.Or(in.surgeRefusal(p.Pod))
	// A drain with RoomFirst offers no pod for eviction without room, so it needs that now and then to learn that a webhook has relented.
	refused := c.Node.Stuck && (refusal.Message != "" || !c.Termination.RoomFirst || isBackingOff(c.Node, now))
	if !protected && (IsTolerated(p.Pod) || !refusal.Lasting && !refused) {
		return false
	}
	notice := roomNotice + time.Duration(gracePeriod(p.Pod))*time.Second
	if c.Active() {
		grace := c.Spec.TerminationGracePeriod.Value()
		return !c.Maintenance.Imminent && (grace == 0 || grace > notice)
	}
	return c.Termination.Deadline.IsZero() || c.Termination.Deadline.Sub(now) > notice
}
