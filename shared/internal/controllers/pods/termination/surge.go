package termination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// surging is a pod to release or to restore, and the API server's answer.
type surging struct {
	pod    *corev1.Pod
	action surge.Action
	answer error
}

// startSuccessorsFirst takes from each drain's evictions the pods that their Deployments cannot spare. It reads each of
// those from the API server, since a view that lags could show a pod as ready that the last cycle has evicted.
func (r reconciler) startSuccessorsFirst(ctx context.Context, all []*draining) error {
	leaving := r.leavingByDeployment(all)
	names := slices.SortedFunc(maps.Keys(leaving), func(x, y types.NamespacedName) int { return cmp.Compare(x.String(), y.String()) })
	verdicts := make([]map[string]surge.Verdict, len(names))
	err := r.UnderLease(ctx, len(names), func(ctx context.Context, i int) error {
		d, pods, err := r.Client.Deployment(ctx, names[i])
		if err == nil {
			verdicts[i] = surge.Decide(surge.Input{Deployment: d, Pods: pods, Leaving: leaving[names[i]], Now: time.Now()})
		}
		return err
	})
	byPod := map[types.UID]surge.Verdict{}
	for i, name := range names {
		unread := surge.Verdict{Action: surge.Wait, Why: fmt.Sprintf("Deployment %s could not be read", name)}
		for _, l := range leaving[name] {
			v := cmp.Or(verdicts[i][l.Pod.Name], unread)
			if v.Action == surge.Release && r.IsLeaving() {
				v = surge.Verdict{Action: surge.Wait, Why: "Fleetwright is being removed, so it releases no pod from its ReplicaSet"}
			}
			byPod[l.Pod.UID] = v
		}
	}
	for _, d := range all {
		d.follow(byPod)
	}
	return err
}

// leavingByDeployment leaves out the Deployments whose pods would all be evicted whatever else they have.
func (r reconciler) leavingByDeployment(all []*draining) map[types.NamespacedName][]surge.Leaving {
	leaving, places := map[types.NamespacedName][]surge.Leaving{}, map[types.UID]string{}
	for _, where := range cmp.Or(r.Plan, &scheduling.Plan{}).Placed {
		places[where.Pod.UID] = where.Node
	}
	for _, d := range all {
		for _, p := range d.Pods {
			deleted := slices.ContainsFunc(d.Delete, func(deletion drain.Deletion) bool { return deletion.Pod == p })
			released := scheduling.IsReleased(p) && p.DeletionTimestamp == nil && !deleted
			if released || slices.Contains(d.Evict, p) && r.Cluster().DeploymentOf(p) != nil && !r.Status.PatchDenied {
				leaving[scheduling.DeploymentName(p)] = append(leaving[scheduling.DeploymentName(p)], r.leaving(d, p, places[p.UID]))
			}
		}
	}
	maps.DeleteFunc(leaving, func(_ types.NamespacedName, pods []surge.Leaving) bool {
		return !slices.ContainsFunc(pods, func(l surge.Leaving) bool { return l.Patience != surge.None || scheduling.IsReleased(l.Pod) })
	})
	return leaving
}

// leaving describes a pod, given the Node that its successor is planned for, if that exists yet.
func (r reconciler) leaving(d *draining, p *corev1.Pod, place string) surge.Leaving {
	l := surge.Leaving{
		Pod: p, Obstacle: d.Obstacle(p), Patience: surge.PatienceOf(d.Claim, d.Now),
		NeedsSuccessor: d.BudgetRefusal(p).Lasting, Since: d.Claim.Termination.At, Stuck: d.Claim.Node.Stuck,
	}
	if !scheduling.IsReleased(p) && d.Room(p).Unplaced {
		l.Patience = surge.None // its successor would have nowhere to start
	}
	if n := r.Cluster().Node(place); l.Obstacle == surge.Topology && n != nil {
		l.FitsBeside = r.Cluster().AdmitsSuccessor(r.Cluster().Pod(p.Namespace, p.Name), n)
	}
	return l
}

// follow changes the step as the verdicts say.
func (d *draining) follow(verdicts map[types.UID]surge.Verdict) {
	for _, p := range d.Pods {
		v, judged := verdicts[p.UID]
		if !judged || v.Action == surge.Evict {
			continue
		}
		d.Evict = slices.DeleteFunc(d.Evict, func(other *corev1.Pod) bool { return other == p })
		d.Refusal = d.Refusal.Or(drain.Refusal{Message: v.Why})
		if v.Action != surge.Wait {
			d.surging = append(d.surging, surging{pod: p, action: v.Action})
		}
	}
}

// surge releases and restores pods. One whose release the cluster forbids is evicted instead, or its machine could never go.
func (r reconciler) surge(ctx context.Context, d *draining) (failures error) {
	for i := range d.surging {
		s := &d.surging[i]
		replicaSet, _ := scheduling.ReplicaSetOf(s.pod)
		switch s.action {
		case surge.Release:
			s.answer = r.Client.PatchPod(ctx, s.pod, surge.MarkReleased(d.Now))
		case surge.GiveUp:
			s.answer = r.Client.RestorePod(ctx, s.pod, replicaSet, surge.MarkFailed(d.Now))
		default:
			s.answer = r.Client.RestorePod(ctx, s.pod, replicaSet, surge.MarkRestored)
		}
		if s.isForbidden() {
			d.Evict = append(d.Evict, s.pod)
		} else if !kube.IsGone(s.answer) {
			failures = errors.Join(failures, s.answer)
		}
	}
	return failures
}

func (s surging) isForbidden() bool { return s.action == surge.Release && kube.IsRefused(s.answer) }

// surgeEvents tells those who watch a pod what has been done with it.
func (d *draining) surgeEvents() (events []*corev1.Event) {
	for _, s := range d.surging {
		switch {
		case s.isForbidden():
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeWarning, "FailedSurge", "Evicting it before its successor has started: "+s.answer.Error()))
		case s.answer != nil:
		case s.action == surge.Release:
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeNormal, "Released", "Released from its ReplicaSet, so that its successor starts before it is evicted"))
		case s.action == surge.GiveUp:
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeWarning, "FailedSurge", "Given back to its ReplicaSet, as its successor could not take over in time"))
		}
	}
	return events
}

// hasReleased reports whether the step has started a successor.
func (d *draining) hasReleased() bool {
	return slices.ContainsFunc(d.surging, func(s surging) bool { return s.action == surge.Release && s.answer == nil })
}
