package cycle

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/decide/explain"
)

const (
	// maxEvents bounds the time that one cycle spends on events, and maxAnnounced the memory of them.
	maxEvents    = 100
	maxAnnounced = 20000
	eventTimeout = 3 * time.Second
)

// EventAbout returns an event about a pod or a Node. Its name follows from the message's first word, so no worker repeats it.
func EventAbout(object metav1.Object, kind, severity, reason, message string) *corev1.Event {
	return explain.Event{Type: severity, Reason: reason, Message: message}.About("v1", kind, object, time.Now())
}

// Announce sends the first of the events that this process has not sent yet. One that fails is not worth failing the cycle for.
func (cy *Cycle) Announce(ctx context.Context, events ...*corev1.Event) {
	if cy.announced == nil || len(cy.announced) > maxAnnounced {
		cy.announced = map[string]bool{}
	}
	events = slices.DeleteFunc(events, func(e *corev1.Event) bool { return cy.announced[e.Name] })
	if len(events) > maxEvents {
		events = events[:maxEvents]
		cy.RequeueAfter(RetryDelay)
	}
	failures := make([]error, len(events))
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	var calls errgroup.Group // they need no lease, as the API server refuses a second event of one name
	calls.SetLimit(maxWrites)
	for i, e := range events {
		calls.Go(func() error {
			failures[i] = cy.Client.CreateEvent(ctx, e)
			return failures[i]
		})
	}
	failure := calls.Wait()
	for i, e := range events {
		cy.announced[e.Name] = failures[i] == nil
	}
	if failure != nil {
		cy.Run.Log.WarnContext(ctx, "Kubernetes events were not sent", "error", failure)
	}
}
