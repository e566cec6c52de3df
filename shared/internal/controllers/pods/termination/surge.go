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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// releasingInHandback is a cycle's length less than the time that a handback gives drains.
const releasingInHandback = state.HandbackSettleTimeout - 2*time.Minute

// surging is a pod to release or to restore, and the API server's answer.
type surging struct {
	surge.Verdict
	pod    *corev1.Pod
	answer error
}

// startSuccessorsFirst takes from each drain's evictions the pods that their Deployments cannot spare. It reads each of
// those from the API server, since a view that lags could show a pod as ready that the last cycle has evicted.
func (r reconciler) startSuccessorsFirst(ctx context.Context, all []*draining) error {
	deleted := deletedBy(all)
	leaving := r.leavingByDeployment(all, deleted)
	names := slices.SortedFunc(maps.Keys(leaving), func(x, y types.NamespacedName) int { return cmp.Compare(x.String(), y.String()) })
	verdicts, unreadable := make([]map[string]surge.Verdict, len(names)), make([]bool, len(names))
	err := r.UnderLease(ctx, len(names), func(ctx context.Context, i int) error {
		d, pods, err := r.Client.Deployment(ctx, names[i])
		if err == nil {
			pods = slices.DeleteFunc(pods, func(p *corev1.Pod) bool { return deleted[p.UID] })
			verdicts[i] = surge.Decide(surge.Input{Deployment: d, Pods: pods, Leaving: leaving[names[i]], Now: time.Now()})
		}
		unreadable[i] = kube.LacksRight(err)
		return err
	})
	byPod := map[types.UID]surge.Verdict{}
	for i, name := range names {
		unread := surge.Verdict{Action: surge.Wait, Why: fmt.Sprintf("Deployment %s could not be read", name)}
		for _, l := range leaving[name] {
			byPod[l.Pod.UID] = cmp.Or(verdicts[i][l.Pod.Name], unread)
			if unreadable[i] && r.Status.PatchDenied {
				byPod[l.Pod.UID] = surge.DecideUnread(l, time.Now())
			}
		}
	}
	for _, d := range all {
		d.follow(byPod)
	}
	return err
}

// deletedBy returns the pods that their machines' deadlines are about to take.
func deletedBy(all []*draining) map[types.UID]bool {
	deleted := map[types.UID]bool{}
	for _, d := range all {
		for _, deletion := range d.Delete {
			deleted[deletion.Pod.UID] = true
		}
	}
	return deleted
}

// leavingByDeployment leaves out the Deployments whose pods would all be evicted whatever else they have.
func (r reconciler) leavingByDeployment(all []*draining, deleted map[types.UID]bool) map[types.NamespacedName][]surge.Leaving {
	leaving, places := map[types.NamespacedName][]surge.Leaving{}, map[types.UID]string{}
	for _, where := range cmp.Or(r.Plan, &scheduling.Plan{}).Placed {
		places[where.Pod.UID] = where.Node
	}
	admits := r.Cluster().SuccessorCheck()
	for _, d := range all {
		for _, p := range d.Pods {
			released := scheduling.IsReleased(p) && p.DeletionTimestamp == nil && !deleted[p.UID]
			if released || slices.Contains(d.Evict, p) && r.Cluster().DeploymentOf(p) != nil && !r.Status.PatchDenied {
				leaving[scheduling.DeploymentName(p)] = append(leaving[scheduling.DeploymentName(p)], r.leaving(d, p, places[p.UID], admits))
			}
		}
	}
	maps.DeleteFunc(leaving, func(_ types.NamespacedName, pods []surge.Leaving) bool {
		return !slices.ContainsFunc(pods, func(l surge.Leaving) bool { return l.Patience != surge.None || scheduling.IsReleased(l.Pod) })
	})
	return leaving
}

// leaving describes a pod, given the Node that its successor is planned for, if that exists yet.
func (r reconciler) leaving(d *draining, p *corev1.Pod, place string, admits func(*scheduling.Pod, *scheduling.Node) bool) surge.Leaving {
	l := surge.Leaving{
		Pod: p, Obstacle: d.Obstacle(p), Patience: surge.PatienceOf(d.Claim, d.Now),
		NeedsSuccessor: d.BudgetRefusal(p).Lasting, Since: d.Claim.Termination.At, Unattended: r.IsLeaving() || r.isHandingBack(d),
	}
	if blocked := d.Claim.Node.Blocked; !blocked.IsZero() {
		l.BlockedFor = d.Now.Sub(blocked)
	}
	if !scheduling.IsReleased(p) && d.Room(p).Unplaced {
		l.Patience = surge.None // its successor would have nowhere to start
	}
	if n := r.Cluster().Node(place); l.Obstacle == surge.Topology && n != nil {
		l.FitsBeside = admits(r.Cluster().Pod(p.Namespace, p.Name), n)
	}
	return l
}

// isHandingBack reports whether a handback may let go of a machine, and undo its releases, before one that begins now has been made.
func (r reconciler) isHandingBack(d *draining) bool {
	t := r.Config.Takeover()
	return t.Phase == state.HandingBack && d.Now.Sub(t.Since) > releasingInHandback && r.Config.PoolRecord(d.Claim.Pool).FromCluster()
}

// follow changes the step as the verdicts say.
func (d *draining) follow(verdicts map[types.UID]surge.Verdict) {
	for _, p := range d.Pods {
		v, judged := verdicts[p.UID]
		if !judged || v.Action == surge.Evict {
			continue
		}
		d.Evict = slices.DeleteFunc(d.Evict, func(other *corev1.Pod) bool { return other == p })
		if v.Action == surge.Wait || v.Action == surge.Hold {
			d.Refusal = d.Refusal.Or(drain.Refusal{Message: v.Why})
			d.Declined = d.Declined || v.Action == surge.Hold
		} else {
			d.surging = append(d.surging, surging{Verdict: v, pod: p})
		}
	}
}

// surge releases and restores pods.
func (r reconciler) surge(ctx context.Context, d *draining) (failures error) {
	for i := range d.surging {
		s := &d.surging[i]
		replicaSet, _ := scheduling.ReplicaSetOf(s.pod)
		switch s.Action {
		case surge.Release:
			s.answer = r.Client.PatchPod(ctx, s.pod, surge.MarkReleased(d.Now))
		case surge.GiveUp:
			s.answer = r.Client.RestorePod(ctx, s.pod, replicaSet, surge.MarkFailed(d.Now))
		default:
			s.answer = r.Client.RestorePod(ctx, s.pod, replicaSet, surge.MarkRestored)
		}
		d.Refusal = d.Refusal.Or(s.refusal())
		d.Declined = d.Declined || s.Action == surge.Release && s.isDeclined()
		if s.isEvictedInstead() {
			d.Evict = append(d.Evict, s.pod)
		}
		if !kube.IsRefused(s.answer) && !kube.IsGone(s.answer) {
			failures = errors.Join(failures, s.answer)
		}
	}
	return failures
}

// isDeclined reports whether the cluster has refused the patch, or a webhook has failed to answer for it.
func (s surging) isDeclined() bool {
	return kube.IsRefused(s.answer) || apierrors.IsInternalError(s.answer)
}

func (s surging) isEvictedInstead() bool { return s.EvictIfRefused && kube.IsRefused(s.answer) }

// refusal says why the pod is still there.
func (s surging) refusal() drain.Refusal {
	switch name := s.pod.Namespace + "/" + s.pod.Name; {
	case !s.isDeclined():
		return drain.Refusal{Message: s.Why}
	case s.Action == surge.Release:
		return drain.Refusal{Message: fmt.Sprintf("pod %s cannot be released from its ReplicaSet: %.300s", name, s.answer)}
	default:
		return drain.Refusal{Message: fmt.Sprintf("pod %s cannot be given back to its ReplicaSet: %.300s", name, s.answer), Lasting: kube.IsRefused(s.answer)}
	}
}

// surgeEvents tells those who watch a pod what has been done with it.
func (d *draining) surgeEvents() (events []*corev1.Event) {
	for _, s := range d.surging {
		switch {
		case s.isEvictedInstead():
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeWarning, "FailedSurge", "Evicting it before its successor has started: "+s.answer.Error()))
		case s.answer != nil:
		case s.Action == surge.Release:
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeNormal, "Released", "Released from its ReplicaSet, so that its successor starts before it is evicted"))
		case s.Action == surge.GiveUp:
			events = append(events, cycle.EventAbout(s.pod, "Pod", corev1.EventTypeWarning, "FailedSurge", "Given back to its ReplicaSet, as its successor could not take over in time"))
		}
	}
	return events
}

// hasReleased reports whether the step has started a successor.
func (d *draining) hasReleased() bool {
	return slices.ContainsFunc(d.surging, func(s surging) bool { return s.Action == surge.Release && s.answer == nil })
}

func (d *draining) hasDeclinedRelease(p *corev1.Pod) bool {
	return slices.ContainsFunc(d.surging, func(s surging) bool { return s.pod == p && s.Action == surge.Release && s.isDeclined() })
}
