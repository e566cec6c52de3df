package mirror

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/explain"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxEvents bounds the time that one run spends on events.
const maxEvents = 200

// eventsOf returns all the events that hold: of the cluster's pools, classes and overlays, and of its machines' NodeClaims.
func eventsOf(cluster *karpenter.Cluster, pairs []*pair, report *state.SavingsReport) (events []*corev1.Event) {
	for _, o := range cluster.Objects {
		for _, e := range explain.Object(o.Ref(), o.Status.Conditions, report) {
			events = append(events, e.About(o.APIVersion, o.Kind, o, time.Now()))
		}
	}
	staying := explain.Staying(report)
	for _, p := range pairs {
		if p.object == nil {
			continue
		}
		for _, e := range explain.Claim(p.claim, staying[p.claim.ID]) {
			events = append(events, claimEvent(p.object, e))
		}
	}
	return events
}

func claimEvent(o *karpenter.NodeClaim, e explain.Event) *corev1.Event {
	return e.About(karpenter.NodeClaims.APIVersion(), string(api.KindNodeClaim), o, time.Now())
}

// announce sends those of the events that this process has not sent yet. One that fails is not worth failing the run for.
func (r *reconciler) announce(ctx context.Context, events []*corev1.Event) {
	var unsent []*corev1.Event
	announced := map[string]bool{}
	for _, e := range events {
		if r.announced[e.Name] {
			announced[e.Name] = true
		} else if len(unsent) < maxEvents && !announced[e.Name] {
			unsent, announced[e.Name] = append(unsent, e), true
		}
	}
	if err := each(unsent, func(e *corev1.Event) error { return r.client.CreateEvent(ctx, e) }); err != nil {
		r.run.Log.WarnContext(ctx, "Kubernetes events were not sent", "error", err)
		return
	}
	r.announced = announced
}
