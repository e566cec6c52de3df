package provisioning

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// bindShares gives each Node that is ready for them the pods that its machine was bought for, and then opens it.
func (r reconciler) bindShares(ctx context.Context) error {
	ready := r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Joining() && r.IsRoom(&c.ClaimTemplate) && r.IsReadyForPods(c) })
	if len(ready) == 0 {
		return nil
	}
	others, failures := r.Machines(r.IsRoom), len(r.Failures())
	// A pod may be bindable only once one that it has an affinity to is bound, on another Node.
	for again := true; again; {
		again = false
		for _, c := range ready {
			n := r.NodeOf(c)
			if n == nil || len(n.Lacks(c.Workloads)) == 0 {
				continue
			}
			bound, err := r.bindShare(ctx, n, c.Workloads, others)
			if err != nil {
				return err
			}
			again = again || bound > 0
		}
	}
	expected := registration.Expect(r.Cluster(), r.NodesWhere(cycle.IsEnding))
	arrivals := registration.Arrivals(len(others) > len(ready))
	return r.open(ctx, expected, slices.DeleteFunc(ready, func(c *state.NodeClaim) bool {
		n, mayWait := r.NodeOf(c), !r.Status.BindDenied && time.Since(r.closedSince(c)) < registration.MaxClosed
		// After a call that failed, the share is tried again before kube-scheduler can scatter it.
		return n == nil || mayWait && (len(r.Failures()) > failures || expected.StaysClosed(n, c.Workloads, arrivals))
	}))
}

// closedSince is when a Node could first have been given its share.
func (r reconciler) closedSince(c *state.NodeClaim) time.Time {
	times := []time.Time{c.Node.Initialized, c.Adopted}
	if m := r.Move(c.Move); m != nil {
		times = append(times, m.Draining)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// bindShare reads the Node's pods first. A watch that lags could hide one, such as a new DaemonSet's, and kubelet would fail ours.
func (r reconciler) bindShare(ctx context.Context, n *scheduling.Node, share map[string]int, others []scheduling.Machine) (bound int, _ error) {
	pods, generation := scheduling.Bindable(r.Cluster(), n, share, others), r.Cluster().Generation()
	if len(pods) == 0 {
		return 0, nil
	}
	residents, err := r.Client.PodsOn(ctx, n.Name)
	if err != nil {
		r.NoteFailure(err)
		return 0, nil
	}
	for _, pod := range residents {
		r.Remember(pod)
	}
	if r.Cluster().Generation() != generation {
		pods = scheduling.Bindable(r.Cluster(), n, share, others)
	}
	return r.bind(ctx, n, pods)
}

// bind binds pods to a Node, and in the view, and returns how many.
func (r reconciler) bind(ctx context.Context, n *scheduling.Node, pods []*scheduling.Pod) (bound int, _ error) {
	results := make([]error, len(pods))
	err := r.UnderLease(ctx, len(pods), func(ctx context.Context, i int) error {
		results[i] = r.Client.Bind(ctx, pods[i].Pod, n.Name)
		return nil
	})
	if err != nil {
		return 0, err
	}
	stale := false
	for i, pod := range pods {
		switch err := results[i]; {
		case err == nil:
			placed := *pod.Pod
			placed.Spec.NodeName = n.Name
			placed.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
			r.Remember(&placed)
			r.Status.BindDenied = false
			bound++
		case kube.IsRefused(err):
			r.Status.BindDenied = true
		case kube.IsGone(err):
			stale = true
		default:
			r.NoteFailure(fmt.Errorf("binding pod %s/%s: %w", pod.Namespace, pod.Name, err))
			stale = true
		}
	}
	if bound > 0 {
		r.NoteProgress()
	}
	if stale { // somebody else has bound or deleted a pod, or our call may have
		return bound, r.Refresh(ctx)
	}
	return bound, nil
}

// open leaves Nodes to kube-scheduler. A machine gives up its share only after its taint has gone, so its room is never left uncounted.
func (r reconciler) open(ctx context.Context, expected registration.Expected, claims []*state.NodeClaim) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range claims {
		edits[r.NodeOf(c)] = registration.Open
	}
	if err := r.EditNodes(ctx, edits); err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return registration.IsClosed(r.NodeOf(c).Node) })
	for _, c := range claims {
		r.backOffIfInVain(c, expected)
	}
	return r.UpdateClaims(ctx, cycle.IDs(claims), func(tx *state.Txn, c *state.NodeClaim) {
		status := c.Node
		status.Opened = tx.Now
		tx.SetNode(c, status)
	})
}
