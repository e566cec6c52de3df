package provisioning

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The reasons of pending pods that have a place.
const (
	Launching = "Launching"
	Joining   = "Joining"
	HasRoom   = "HasRoom"
)

// place is where a pending pod will go, or why it has nowhere.
type place struct{ machine, node, reason, message string }

func (pl place) isWarning() bool {
	return !slices.Contains([]string{Launching, Joining, HasRoom}, pl.reason)
}

// reportPods tells the pods' owners what the plan holds for each: in events, and for `fleetwright get pods`.
func (r reconciler) reportPods(ctx context.Context) error {
	var report state.PodReport
	var events []*corev1.Event
	groups, size, pending := map[place]int{}, 0, 0
	add := func(pod *scheduling.Pod, pl place) {
		if pod.Spec.NodeName != "" {
			return // its machine's claim says why it has not moved
		}
		pending++
		if pl.isWarning() {
			events = append(events, cycle.EventAbout(pod.Pod, "Pod", corev1.EventTypeWarning, "FailedScheduling", pl.reason+": "+pl.message))
		} else if pl.reason == Joining {
			events = append(events, cycle.EventAbout(pod.Pod, "Pod", corev1.EventTypeNormal, "Nominated", pl.machine+": the pod will be bound to this machine"))
		}
		if size > cycle.MaxReport {
			report.Omitted++
			return
		}
		if _, known := groups[pl]; !known {
			groups[pl], size = len(report.Groups), size+len(pl.message)+2*cycle.EntryOverhead
			report.Groups = append(report.Groups, state.PodGroup{Machine: pl.machine, Node: pl.node, Reason: pl.reason, Message: pl.message})
		}
		group := &report.Groups[groups[pl]]
		group.Pods = append(group.Pods, state.PodRecord{Namespace: pod.Namespace, Name: pod.Name, Created: pod.CreationTimestamp.UTC()})
		size += len(pod.Namespace) + len(pod.Name) + cycle.EntryOverhead
	}
	for _, u := range r.Plan.Unplaced {
		add(u.Pod, place{reason: u.Reason.Code, message: u.Reason.Message})
	}
	for _, where := range r.Plan.Placed {
		if where.Pod.Buffer() == "" {
			add(where.Pod, r.placeOf(where))
		}
	}
	r.Announce(ctx, events...)
	r.Status.Pending = pending
	return r.StoreReport(ctx, &report, func(s *state.ClusterStatus) *string { return &s.PodsDigest })
}

func (r reconciler) placeOf(where scheduling.Placement) place {
	c := r.Claims[where.Machine]
	switch why := r.Status.Backoff[where.Pod.Shape]; {
	case where.Demand >= 0 && why.Code != "", c == nil && why.Code == BindingRefused:
		return place{reason: why.Code, message: why.Message}
	case c != nil && c.Node.Waiting != "":
		return place{c.ID, where.Node, Joining, "its Node is not initialized: " + c.Node.Waiting}
	case c != nil:
		return place{c.ID, where.Node, Joining, "its machine is joining the cluster"}
	case where.Node != "":
		return place{node: where.Node, reason: HasRoom, message: "it fits on that Node; if kube-scheduler does not place it, its events say why"}
	default:
		return place{reason: Launching, message: "a machine is being launched for it"}
	}
}
