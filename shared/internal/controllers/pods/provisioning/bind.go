package provisioning

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// BindingRefused is the reason of pods whose binding an admission policy or a webhook has denied.
const BindingRefused = "BindingRefused"

// agentPoll is the least time between checks of a Node that waits for its agents, which the watcher does not report on.
const agentPoll = time.Second

// maxBinding bounds the time that one cycle spends on binding, so that drains and launches have their turns.
const maxBinding = 20 * time.Second

// binder is one cycle's binding.
type binder struct {
	reconciler
	chooser *scheduling.Binder
	// until is when the cycle begins on no further Node, and unserved holds those that are then left.
	until    time.Time
	unserved map[*state.NodeClaim]bool
	// refusals holds the message for each pod that a policy has refused to have bound.
	refusals map[types.UID]string
	// refused holds the Nodes that those pods were for, and failed those for which a call has failed.
	refused, failed map[*scheduling.Node]bool
}

// bindPlannedPods gives each Node that is ready for them the pods that its machine was bought for, and then opens it.
func (r reconciler) bindPlannedPods(ctx context.Context) error {
	joining := r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Joining() && r.IsRoom(&c.ClaimTemplate) && r.NodeOf(c) != nil })
	joining = slices.DeleteFunc(joining, r.awaitsNodeClaim)
	vacancies := r.vacancies()
	if len(joining)+len(vacancies) == 0 {
		return nil
	}
	machines := r.Machines(r.IsRoom)
	b := &binder{
		reconciler: r, chooser: scheduling.NewBinder(r.Cluster(), machines), until: time.Now().Add(maxBinding), unserved: map[*state.NodeClaim]bool{},
		refusals: map[types.UID]string{}, refused: map[*scheduling.Node]bool{}, failed: map[*scheduling.Node]bool{},
	}
	if err := b.bindVacancies(ctx, vacancies); err != nil {
		return err
	}
	if err := b.bindEarly(ctx, joining); err != nil {
		return err
	}
	ready := slices.DeleteFunc(joining, func(c *state.NodeClaim) bool { return !r.IsReadyForPods(c) })
	if len(ready) == 0 {
		return nil
	}
	if err := b.bindAll(ctx, r.outdatedLast(ready)); err != nil {
		return err
	}
	expected := registration.Expect(r.Cluster(), r.NodesWhere(cycle.IsEnding))
	arrivals := registration.Arrivals(len(machines) > len(ready)-len(b.unserved))
	return b.open(ctx, expected, slices.DeleteFunc(ready, func(c *state.NodeClaim) bool { return b.staysUnschedulable(c, expected, arrivals) }))
}

// outdatedLast orders machines so that, if there are too few pods for them all, none goes to one that will soon be replaced.
func (r reconciler) outdatedLast(claims []*state.NodeClaim) []*state.NodeClaim {
	var current, outdated []*state.NodeClaim
	for _, c := range claims {
		if disruption.Outdated(r.Config.Pool(c.Pool), c) {
			outdated = append(outdated, c)
		} else {
			current = append(current, c)
		}
	}
	return append(current, outdated...)
}

// awaitsNodeClaim reports whether a handback may yet end an empty machine because Karpenter could not have it. Its pods would only be evicted again.
func (r reconciler) awaitsNodeClaim(c *state.NodeClaim) bool {
	pool := r.Config.Pool(c.Pool)
	if pool == nil || r.Config.Serves(pool) || c.Mirror.UID != "" || len(r.NodeOf(c).ReschedulablePods()) > 0 {
		return false
	}
	r.RequeueAfter(cycle.RetryDelay)
	return true
}

// bindEarly serves the Nodes that are not initialized, and may never be until a pod that tolerates their taints has run, such as Cilium's operator.
// If we cannot bind that pod, our taint goes now, so that kube-scheduler can.
func (b *binder) bindEarly(ctx context.Context, joining []*state.NodeClaim) error {
	expected := registration.Expect(b.Cluster(), nil)
	early := slices.DeleteFunc(slices.Clone(joining), func(c *state.NodeClaim) bool {
		n := b.NodeOf(c)
		return !c.Node.Initialized.IsZero() || !registration.IsRegistered(n.Node) || len(expected.Tolerating(n, c.Workloads)) == 0
	})
	if err := b.bindAll(ctx, early); err != nil {
		return err
	}
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range early {
		if n := b.NodeOf(c); n != nil && (b.Status.BindDenied || b.refused[n] || expected.NeedsSchedulerToStart(n, c)) {
			edits[n] = registration.Open
		}
	}
	return b.EditNodes(ctx, edits)
}

func (b *binder) bindAll(ctx context.Context, claims []*state.NodeClaim) error {
	// A pod may be bindable only once one that it has an affinity to is bound, on another Node.
	for again := true; again; {
		again = false
		for _, c := range claims {
			n := b.NodeOf(c)
			if n == nil || len(n.Lacks(c.Workloads)) == 0 {
				continue
			}
			if time.Now().After(b.until) {
				b.unserved[c] = true
				b.RequeueAfter(0)
				continue
			}
			bound, err := b.bindPlannedTo(ctx, n, c.Workloads)
			if err != nil {
				return err
			}
			again = again || bound > 0
		}
	}
	return nil
}

// staysUnschedulable reports whether to keep kube-scheduler off a Node that has been given all of its planned pods that can be bound now.
func (b *binder) staysUnschedulable(c *state.NodeClaim, expected registration.Expected, others registration.Arrivals) bool {
	n, waited := b.NodeOf(c), time.Since(b.unschedulableSince(c))
	switch {
	case n == nil, b.unserved[c]:
		return true
	case b.Status.BindDenied, b.refused[n], waited >= registration.MaxUnschedulable:
		return false
	case b.failed[n]: // its planned pods are tried again before kube-scheduler can scatter them
		return true
	case expected.AwaitsAgents(n, c.Workloads, waited, time.Now()):
		b.RequeueAfter(max(agentPoll, waited/4))
		return true
	}
	return expected.StaysUnschedulable(n, c.Workloads, others)
}

// unschedulableSince is when a Node could first have been given its planned pods.
func (r reconciler) unschedulableSince(c *state.NodeClaim) time.Time {
	times := []time.Time{c.Node.Initialized, c.Adopted}
	if m := r.Move(c.Move); m != nil {
		times = append(times, m.Since)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// bindPlannedTo reads the Node's pods first. A watch that lags could hide one, such as a new DaemonSet's, and kubelet would fail ours.
func (b *binder) bindPlannedTo(ctx context.Context, n *scheduling.Node, plannedPods map[string]int) (bound int, _ error) {
	bindable := func() []*scheduling.Pod {
		return slices.DeleteFunc(b.chooser.Bindable(n, plannedPods), func(p *scheduling.Pod) bool { return b.refusals[p.UID] != "" })
	}
	pods, generation := bindable(), b.Cluster().Generation()
	if len(pods) == 0 {
		return 0, nil
	}
	residents, err := b.Client.PodsOn(ctx, n.Name)
	if err != nil {
		b.NoteFailure(err)
		b.failed[n] = true
		return 0, nil
	}
	for _, pod := range residents {
		b.Remember(pod)
	}
	if b.Cluster().Generation() != generation {
		pods = bindable()
	}
	return b.bind(ctx, n, pods)
}

// bind binds pods to a Node, and in the view, and returns how many.
func (b *binder) bind(ctx context.Context, n *scheduling.Node, pods []*scheduling.Pod) (bound int, _ error) {
	results := make([]error, len(pods))
	err := b.UnderLease(ctx, len(pods), func(ctx context.Context, i int) error {
		results[i] = b.Client.Bind(ctx, pods[i].Pod, n.Name)
		return nil
	})
	if err != nil {
		return 0, err
	}
	stale := false
	var events []*corev1.Event
	for i, pod := range pods {
		switch err := results[i]; {
		case err == nil:
			placed := *pod.Pod
			placed.Spec.NodeName = n.Name
			placed.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
			b.Remember(&placed)
			b.Status.BindDenied = false
			bound++
		case kube.LacksRight(err):
			b.Status.BindDenied = true
		case kube.IsRefused(err):
			message := fmt.Sprintf("its binding to Node %s was refused, so it is left to kube-scheduler: %v", n.Name, err)
			b.refusals[pod.UID], b.refused[n] = message, true
			events = append(events, cycle.EventAbout(pod.Pod, "Pod", corev1.EventTypeWarning, "FailedScheduling", BindingRefused+": "+message))
		case kube.IsGone(err):
			stale = true
		default:
			b.NoteFailure(fmt.Errorf("binding pod %s/%s: %w", pod.Namespace, pod.Name, err))
			stale, b.failed[n] = true, true
		}
	}
	b.Announce(ctx, events...)
	if bound > 0 {
		b.NoteProgress()
	}
	if stale { // somebody else has bound or deleted a pod, or our call may have
		return bound, b.Refresh(ctx)
	}
	return bound, nil
}

// open leaves Nodes to kube-scheduler. A machine gives up its planned pods only after its taint has gone, so its room is never left uncounted.
func (b *binder) open(ctx context.Context, expected registration.Expected, claims []*state.NodeClaim) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range claims {
		edits[b.NodeOf(c)] = registration.Open
	}
	if err := b.EditNodes(ctx, edits); err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return registration.IsClosed(b.NodeOf(c).Node) })
	for _, c := range claims {
		b.observeUnbound(c, expected)
	}
	return b.UpdateClaims(ctx, cycle.IDs(claims), func(tx *state.Txn, c *state.NodeClaim) {
		status := c.Node
		status.Opened = tx.Now
		tx.SetNode(c, status)
	})
}
