package mirror

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Event is a Kubernetes event about a NodeClaim, with one of Karpenter's reasons.
type Event struct{ Type, Reason, Message string }

// interruptions are the endings that EC2 chooses, with Karpenter's reason for each.
var interruptions = map[state.TerminationReason]string{
	state.SpotInterrupted:        "SpotInterrupted",
	state.ReservationInterrupted: "CapacityReservationInstanceInterrupted",
	state.ScheduledMaintenance:   "InstanceUnhealthy",
	state.Lost:                   "InstanceTerminating",
}

// protections keep a machine whatever its removal would save.
var protections = []string{disruption.DoNotDisrupt, disruption.PodBudget, disruption.BudgetClosed, disruption.RollHalted, disruption.TooManyUnhealthy}

// EventOf says why a machine is going or, given what blocked its last move, why it stays. The zero Event is nothing to say.
func EventOf(c *state.NodeClaim, blocked state.Reason) Event {
	switch t := c.Termination; {
	case t != nil && c.Node.Stuck:
		return Event{corev1.EventTypeWarning, "FailedDraining", c.Node.Waiting}
	case t != nil && interruptions[t.Reason] != "":
		return Event{corev1.EventTypeWarning, interruptions[t.Reason], t.Message}
	case t != nil:
		return Event{corev1.EventTypeNormal, "DisruptionTerminating", string(t.Reason) + ": " + t.Message}
	case c.Move != "" && c.Joining():
		return Event{corev1.EventTypeNormal, "DisruptionWaitingReadiness", "it replaces other machines, which stay until it is ready"}
	case slices.Contains(protections, blocked.Code):
		return Event{corev1.EventTypeNormal, "DisruptionBlocked", blocked.Message}
	case blocked.Code != "" && blocked.Code != disruption.Busy && blocked.Code != disruption.NotOpen:
		return Event{corev1.EventTypeNormal, "Unconsolidatable", blocked.Message}
	}
	return Event{}
}
