// Package explain words the Kubernetes events that say why a machine goes or stays, and what is wrong with a pool or a class.
// Their reasons are Karpenter's wherever it has one. It is pure.
package explain

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// period is how often an event that still holds is sent again. The API server keeps one for an hour.
const period = 30 * time.Minute

// Event is what to say about an object. The zero Event is nothing.
type Event struct{ Type, Reason, Message string }

func normal(reason, message string) Event  { return Event{corev1.EventTypeNormal, reason, message} }
func warning(reason, message string) Event { return Event{corev1.EventTypeWarning, reason, message} }

// About returns the event for an object. Its name follows from the message's first word and the period, so no worker repeats it.
func (e Event) About(apiVersion, kind string, o metav1.Object, now time.Time) *corev1.Event {
	subject, _, _ := strings.Cut(e.Message, " ")
	id := sha256.Sum256(fmt.Appendln(nil, o.GetUID(), e.Reason, subject, now.Truncate(period).Unix()))
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: cmp.Or(o.GetNamespace(), metav1.NamespaceDefault), Name: fmt.Sprintf("fleetwright.%.8x", id)},
		InvolvedObject: corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()},
		Type:           e.Type, Reason: e.Reason, Message: fmt.Sprintf("%.1000s", e.Message),
		Source: corev1.EventSource{Component: "fleetwright"}, FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}

// interruptions are the endings that EC2 chooses, with Karpenter's reason for each.
var interruptions = map[state.TerminationReason]string{
	state.SpotInterrupted:        "SpotInterrupted",
	state.ReservationInterrupted: "CapacityReservationInstanceInterrupted",
	state.ScheduledMaintenance:   "InstanceUnhealthy",
	state.Lost:                   "InstanceTerminating",
}

// Ending says why a machine is going.
func Ending(t *state.Termination) Event {
	if reason := interruptions[t.Reason]; reason != "" {
		return warning(reason, t.Message)
	}
	return normal("DisruptionTerminating", string(t.Reason)+": "+t.Message)
}

// Eviction tells a pod why it had to leave its machine.
func Eviction(t *state.Termination) Event {
	return normal("Evicted", string(t.Reason)+": "+t.Message)
}

// Claim returns the events of a machine's NodeClaim, given why the machine stays.
func Claim(c *state.NodeClaim, staying Event) []Event {
	switch {
	case !c.Active() && c.Node.Stuck:
		return []Event{Ending(c.Termination), warning("FailedDraining", c.Node.Waiting)}
	case !c.Active():
		return []Event{Ending(c.Termination)}
	case c.Move != "" && c.Joining():
		return []Event{normal("DisruptionWaitingReadiness", "it replaces other machines, which stay until it is ready")}
	case staying.Reason != "":
		return []Event{staying}
	}
	return nil
}

// protections keep a machine whatever its removal would save.
var protections = []string{disruption.DoNotDisrupt, disruption.PodBudget, disruption.BudgetClosed, disruption.RollHalted, disruption.TooManyUnhealthy}

// Staying says, by instance id, why machines stay. It leaves out those that are joining, or are in a move.
func Staying(report *state.SavingsReport) map[string]Event {
	events := map[string]Event{}
	for _, g := range report.Groups {
		if g.Reason == "" || g.Reason == disruption.Busy || g.Reason == disruption.NotOpen {
			continue
		}
		e := normal("Unconsolidatable", g.Reason+": "+g.Message)
		if slices.Contains(protections, g.Reason) {
			e.Reason = "DisruptionBlocked"
		}
		for _, id := range g.Machines {
			events[id] = e
		}
	}
	for _, m := range report.Next {
		for _, id := range m.Claims {
			events[id] = normal("ConsolidationCandidate", fmt.Sprintf("%s: %s, once the pool's consolidateAfter has passed", m.Reason, m.Describe()))
			if slices.Contains(report.AwaitBudget, id) {
				events[id] = awaitsBudget(&m)
			}
		}
	}
	return events
}

func awaitsBudget(m *state.Move) Event {
	return normal("DisruptionBlocked", fmt.Sprintf("%s: spec.disruption.budgets of NodePool %q hold back a move (%s: %s)", disruption.BudgetClosed, m.Pool, m.Reason, m.Describe()))
}

// Object returns the events of a pool or a class, from the conditions that it shows and the moves that wait for it.
func Object(ref api.Ref, conditions api.Conditions, report *state.SavingsReport) (events []Event) {
	for _, c := range conditions {
		switch {
		case c.Type == api.Terminating && c.Status == api.True:
			events = append(events, normal(c.Reason, c.Message))
		case c.Status != api.False || c.Type == api.Ready: // that only repeats another condition
		case c.Type == api.NodeClassReady:
			events = append(events, warning("NodeClassNotReady", c.Message))
		case slices.Contains(protections, c.Reason):
			events = append(events, normal("DisruptionBlocked", c.Reason+": "+c.Message))
		default:
			events = append(events, warning(c.Reason, c.Message))
		}
	}
	for _, m := range report.Next {
		if ref == (api.Ref{Kind: api.KindNodePool, Name: m.Pool}) && slices.Contains(report.AwaitBudget, m.Claims[0]) {
			return append(events, awaitsBudget(&m))
		}
	}
	return events
}
