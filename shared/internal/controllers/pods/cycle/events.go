package cycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// eventPeriod is how often an event that still holds is sent again. The API server keeps one for an hour.
	eventPeriod = 30 * time.Minute
	// maxEvents bounds the time that one cycle spends on events, and maxAnnounced the memory of them.
	maxEvents    = 100
	maxAnnounced = 20000
	eventTimeout = 3 * time.Second
)

// EventAbout returns a Kubernetes event. Its name follows from the message's first word and the period, so no worker repeats it.
func EventAbout(object metav1.Object, kind, severity, reason, message string) *corev1.Event {
	now := metav1.Now()
	subject, _, _ := strings.Cut(message, " ")
	id := Digest(fmt.Append(nil, object.GetUID(), reason, subject, now.Truncate(eventPeriod).Unix()))
	namespace := object.GetNamespace()
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: "fleetwright." + id},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()},
		Type:           severity, Reason: reason, Message: fmt.Sprintf("%.1000s", message),
		Source: corev1.EventSource{Component: "fleetwright"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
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
	err := cy.UnderLease(ctx, len(events), func(ctx context.Context, i int) error {
		failures[i] = cy.Client.CreateEvent(ctx, events[i])
		return nil
	})
	cy.NoteFailure(err)
	for i, e := range events {
		cy.announced[e.Name] = err == nil && failures[i] == nil
	}
	if failure := cmp.Or(failures...); failure != nil {
		cy.Run.Log.WarnContext(ctx, "Kubernetes events were not sent", "error", failure)
	}
}
