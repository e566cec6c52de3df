package pods

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// daemonSetPoll is for DaemonSet pods, whose binding the watcher does not report.
	daemonSetPoll = time.Second
)

// bindShares gives each Node that is ready for them the pods that its machine was bought for, and then opens it.
func (p *pass) bindShares(ctx context.Context) error {
	ready := p.claimsWhere(func(c *state.NodeClaim) bool { return c.Joining() && p.isRoom(&c.ClaimTemplate) && p.isReadyForPods(c) })
	if len(ready) == 0 {
		return nil
	}
	others, failures := p.machines(p.isRoom), len(p.failures)
	// A pod may be bindable only once one that it has an affinity to is bound, on another Node.
	for again := true; again; {
		again = false
		for _, c := range ready {
			n := p.nodeOf(c)
			if n == nil || len(n.Lacks(c.Workloads)) == 0 {
				continue
			}
			bound, err := p.bindShare(ctx, n, c.Workloads, others)
			if err != nil {
				return err
			}
			again = again || bound > 0
		}
	}
	expected := registration.Expect(p.cluster(), p.nodesWhere(isEnding))
	arrivals := registration.Arrivals(len(others) > len(ready))
	return p.open(ctx, expected, slices.DeleteFunc(ready, func(c *state.NodeClaim) bool {
		n, mayWait := p.nodeOf(c), !p.status.BindDenied && time.Since(p.closedSince(c)) < registration.MaxClosed
		// After a call that failed, the share is tried again before kube-scheduler can scatter it.
		return n == nil || mayWait && (len(p.failures) > failures || expected.StaysClosed(n, c.Workloads, arrivals))
	}))
}

// isReadyForPods reports whether a machine's Node is initialized and has its DaemonSet pods.
func (p *pass) isReadyForPods(c *state.NodeClaim) bool {
	n := p.nodeOf(c)
	if n == nil || c.Node.Initialized.IsZero() || !registration.IsRegistered(n.Node) {
		return false
	}
	if len(scheduling.MissingDaemonSets(p.cluster(), n)) > 0 && time.Since(c.Node.Initialized) < registration.DaemonSetWait {
		p.lookAgainIn(max(daemonSetPoll, time.Since(c.Node.Initialized)/2))
		return false
	}
	return true
}

// closedSince is when a Node could first have been given its share.
func (p *pass) closedSince(c *state.NodeClaim) time.Time {
	times := []time.Time{c.Node.Initialized, c.Adopted}
	if m := p.move(c.Move); m != nil {
		times = append(times, m.Draining)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// bindShare reads the Node's pods first. A watch that lags could hide one, such as a new DaemonSet's, and kubelet would fail ours.
func (p *pass) bindShare(ctx context.Context, n *scheduling.Node, share map[string]int, others []scheduling.Machine) (bound int, _ error) {
	pods, generation := scheduling.Bindable(p.cluster(), n, share, others), p.cluster().Generation()
	if len(pods) == 0 {
		return 0, nil
	}
	residents, err := p.client.PodsOn(ctx, n.Name)
	if err != nil {
		p.noteFailure(err)
		return 0, nil
	}
	for _, pod := range residents {
		p.view.Store.Set(pod)
	}
	if p.cluster().Generation() != generation {
		pods = scheduling.Bindable(p.cluster(), n, share, others)
	}
	return p.bind(ctx, n, pods)
}

// bind binds pods to a Node, and in the view, and returns how many.
func (p *pass) bind(ctx context.Context, n *scheduling.Node, pods []*scheduling.Pod) (bound int, _ error) {
	results := make([]error, len(pods))
	err := p.underLease(ctx, len(pods), func(ctx context.Context, i int) error {
		results[i] = p.client.Bind(ctx, pods[i].Pod, n.Name)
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
			p.view.Store.Set(&placed)
			p.status.BindDenied = false
			bound++
		case kube.IsRefused(err):
			p.status.BindDenied = true
		case kube.IsGone(err):
			stale = true
		default:
			p.noteFailure(fmt.Errorf("binding pod %s/%s: %w", pod.Namespace, pod.Name, err))
			stale = true
		}
	}
	if bound > 0 {
		p.noteProgress()
	}
	if stale { // somebody else has bound or deleted a pod, or our call may have
		return bound, p.sync(ctx)
	}
	return bound, nil
}

// open leaves Nodes to kube-scheduler. A machine gives up its share only after its taint has gone, so its room is never left uncounted.
func (p *pass) open(ctx context.Context, expected registration.Expected, claims []*state.NodeClaim) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range claims {
		edits[p.nodeOf(c)] = registration.Open
	}
	if err := p.editNodes(ctx, edits); err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return registration.IsClosed(p.nodeOf(c).Node) })
	for _, c := range claims {
		p.backOffIfInVain(c, expected)
	}
	return p.updateClaims(ctx, idsOf(claims), func(tx *state.Txn, c *state.NodeClaim) {
		status := c.Node
		status.Opened = tx.Now
		tx.SetNode(c, status)
	})
}
