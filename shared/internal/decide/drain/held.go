package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// roomNotice is how long before a protected pod's deletion its room is launched.
const roomNotice = 10 * time.Minute

// Held returns a test of whether a pod needs no room elsewhere yet, although its machine is ending or is to be.
// It is protected, perhaps for days, and that room would stand idle meanwhile. claims is by id.
func Held(cluster *scheduling.Cluster, claims map[string]*state.NodeClaim, now time.Time) func(*scheduling.Pod) bool {
	return func(p *scheduling.Pod) bool {
		n := cluster.Node(p.Spec.NodeName)
		return n != nil && claims[n.InstanceID()] != nil && isHeld(claims[n.InstanceID()], n, p, now)
	}
}

func isHeld(c *state.NodeClaim, n *scheduling.Node, p *scheduling.Pod, now time.Time) bool {
	if protected, _ := scheduling.Protection(p.Pod, now); !protected || p.DeletionTimestamp != nil {
		return false
	}
	if n.Condition(corev1.NodeReady).Status != corev1.ConditionTrue || !c.Impaired.IsZero() {
		return false
	}
	notice := roomNotice + time.Duration(gracePeriod(p.Pod))*time.Second
	if c.Active() {
		grace := c.Spec.TerminationGracePeriod.Value()
		return c.Expired && (grace == 0 || grace > notice)
	}
	switch t := c.Termination; {
	case t.Reason.Interruption():
		return false
	case t.Deadline.IsZero():
		return true
	case c.NeedsRoomFirst() && t.Reason != state.Expired:
		return false // we chose to move it, so its room must be there by the deadline
	default:
		return t.Deadline.Sub(now) > notice
	}
}
