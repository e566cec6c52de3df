package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// eventPeriod is how often an event that still holds is sent again. The API server keeps one for an hour.
	eventPeriod = 30 * time.Minute
	// maxEvents bounds the time that one run spends on events.
	maxEvents = 200
)

// announce sends the events about NodeClaims that this process has not sent in this period. One that fails is not worth failing the run for.
func (r *reconciler) announce(ctx context.Context, pairs []*pair) {
	var report state.SavingsReport
	err := r.run.Store.Fill(ctx, &report)
	blocked := map[string]state.Reason{}
	for _, g := range report.Groups {
		for _, id := range g.Machines {
			blocked[id] = state.Reason{Code: g.Reason, Message: g.Message}
		}
	}
	var events []*corev1.Event
	announced := map[string]bool{}
	for _, p := range pairs {
		e := mirror.EventOf(p.claim, blocked[p.claim.ID])
		if p.object == nil || e.Reason == "" {
			continue
		}
		if event := eventAbout(p.object, e); r.announced[event.Name] {
			announced[event.Name] = true
		} else if len(events) < maxEvents {
			events, announced[event.Name] = append(events, event), true
		}
	}
	if err == nil {
		err = each(events, func(e *corev1.Event) error { return r.client.CreateEvent(ctx, e) })
	}
	if err != nil {
		r.run.Log.WarnContext(ctx, "Kubernetes events were not sent", "error", err)
		return
	}
	r.announced = announced
}

// eventAbout names an event after its reason and the period, so that no worker repeats it.
func eventAbout(o *karpenter.NodeClaim, e mirror.Event) *corev1.Event {
	now := metav1.Now()
	id := sha256.Sum256(fmt.Appendln(nil, o.UID, e.Reason, now.Truncate(eventPeriod).Unix()))
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("fleetwright.%.12x", id)},
		InvolvedObject: corev1.ObjectReference{APIVersion: karpenter.NodeClaims.APIVersion(), Kind: string(api.KindNodeClaim), Name: o.Name, UID: o.UID},
		Type:           e.Type, Reason: e.Reason, Message: fmt.Sprintf("%.1000s", e.Message),
		Source: corev1.EventSource{Component: "fleetwright"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
