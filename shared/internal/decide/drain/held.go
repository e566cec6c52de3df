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
// An annotation or a PodDisruptionBudget keeps it there, perhaps for days, and that room would stand idle meanwhile. claims is by id.
func Held(cluster *scheduling.Cluster, claims map[string]*state.NodeClaim, now time.Time) func(*scheduling.Pod) bool {
	return func(p *scheduling.Pod) bool {
		n := cluster.Node(p.Spec.NodeName)
		return n != nil && claims[n.InstanceID()] != nil && isHeld(cluster, claims[n.InstanceID()], n, p, now)
	}
}

func isHeld(cluster *scheduling.Cluster, c *state.NodeClaim, n *scheduling.Node, p *scheduling.Pod, now time.Time) bool {
	if p.DeletionTimestamp != nil || n.Condition(corev1.NodeReady).Status != corev1.ConditionTrue || !c.Impaired.IsZero() {
		return false
	}
	protected, _ := scheduling.Protection(p.Pod, now)
	refusal := RefusalOf(p, cluster.Budgets(p))
	// A drain with RoomFirst offers no pod for eviction without room, so it would never learn that a webhook has relented.
	refused := c.Node.Stuck && (refusal.Message != "" || !c.Termination.RoomFirst)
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
