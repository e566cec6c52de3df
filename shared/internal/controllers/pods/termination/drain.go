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
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/explain"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// drainPoll is for evicted pods and disruption budgets, which the watcher does not follow.
	drainPoll = 5 * time.Second
	// stuckPoll takes its place for a drain that waits for a person, as it may for days.
	stuckPoll = 30 * time.Second
	// deletionNotice is how long before a pod's deletion the polls stop leaving gaps for the sweep to fill.
	deletionNotice = 2 * time.Minute
)

// draining is one machine's step, and what came of it.
type draining struct {
	drain.Input
	drain.Step
	// listed is set once its pods have been read. answers has the API server's to each of Evict.
	listed  bool
	answers []error
	surging []surging
}

// Drain evicts what may be evicted from the cordoned Nodes, and terminates the machines that have no pod left.
func Drain(ctx context.Context, c *cycle.Cycle) error {
	r := reconciler{c}
	claims := r.ClaimsWhere(func(c *state.NodeClaim) bool {
		n := r.NodeOf(c)
		return c.Phase == api.ClaimDraining && n != nil && n.Spec.Unschedulable
	})
	if len(claims) == 0 {
		return nil
	}
	r.RequeueAfter(stuckPoll)
	if slices.ContainsFunc(claims, func(c *state.NodeClaim) bool { return !c.Node.Stuck }) {
		r.RequeueAfter(drainPoll)
	}
	all, err := r.decide(ctx, claims)
	if err != nil {
		return err
	}
	if err := r.startSuccessorsFirst(ctx, all); err != nil {
		return err
	}
	if err := r.UnderLease(ctx, len(all), func(ctx context.Context, i int) error { return r.removePods(ctx, all[i]) }); err != nil {
		return err
	}
	return r.record(ctx, all)
}

// decide asks the API server for each Node's pods, since a view that missed one would have it killed.
func (r reconciler) decide(ctx context.Context, claims []*state.NodeClaim) ([]*draining, error) {
	room, err := r.roomFinder(ctx, claims)
	if err != nil {
		return nil, err
	}
	all := make([]*draining, len(claims))
	err = r.UnderLease(ctx, len(claims), func(ctx context.Context, i int) error {
		pods, err := r.Client.PodsOn(ctx, claims[i].Node.Name)
		all[i] = &draining{Input: drain.Input{Claim: claims[i], Pods: pods, Room: room}, listed: err == nil}
		return err
	})
	all = slices.DeleteFunc(all, func(d *draining) bool { return d == nil || !d.listed })
	for _, d := range all {
		d.Cluster, d.Config, d.Grace, d.Now = r.Cluster(), r.Config, r.Config.GracePeriod(d.Claim), time.Now().UTC()
		d.Step = drain.Decide(d.Input)
	}
	return all, cmp.Or(err, r.Config.Err())
}

func (r reconciler) removePods(ctx context.Context, d *draining) error {
	err := r.surge(ctx, d)
	for _, deletion := range d.Delete {
		err = errors.Join(err, r.Client.DeletePod(ctx, deletion.Pod, deletion.GraceSeconds))
	}
	for _, pod := range d.Evict {
		d.answers = append(d.answers, r.Client.Evict(ctx, pod))
	}
	return err
}

// refusalIn says why the API server has kept a pod. It returns no refusal for an answer that is not about the pod, such as its own throttling.
func refusalIn(answer error, pod *corev1.Pod, known drain.Refusal) drain.Refusal {
	switch {
	case apierrors.HasStatusCause(answer, policyv1.DisruptionBudgetCause):
		return cmp.Or(known, drain.Refusal{Message: fmt.Sprintf("pod %s/%s is held by its PodDisruptionBudget", pod.Namespace, pod.Name)})
	case apierrors.IsTooManyRequests(answer):
		if _, throttled := apierrors.SuggestsClientDelay(answer); throttled {
			return drain.Refusal{}
		}
	case !apierrors.IsInternalError(answer) && !kube.IsRefused(answer):
		return drain.Refusal{}
	}
	// It has two budgets, or a webhook objects.
	return drain.Refusal{Message: fmt.Sprintf("pod %s/%s cannot be evicted: %.200s", pod.Namespace, pod.Name, answer), Lasting: known.Lasting}
}

// status returns the claim's NodeStatus after the step.
func (r reconciler) status(d *draining) state.NodeStatus {
	removed := len(d.Delete) > 0 || d.hasReleased()
	for i, answer := range d.answers {
		refusal := refusalIn(answer, d.Evict[i], d.BudgetRefusal(d.Evict[i]))
		if d.hasDeclinedRelease(d.Evict[i]) {
			refusal.Lasting = false // the budget would be met if the release were allowed, so that is the cause to show
		}
		d.Refusal, removed = d.Refusal.Or(refusal), removed || answer == nil
		d.Declined = d.Declined || refusal.Message != "" && !apierrors.HasStatusCause(answer, policyv1.DisruptionBudgetCause)
		if answer != nil && refusal.Message == "" && !apierrors.IsTooManyRequests(answer) {
			r.NoteFailure(fmt.Errorf("evicting pod %s/%s: %w", d.Evict[i].Namespace, d.Evict[i].Name, answer))
		}
	}
	if removed {
		r.RequeueAfter(drainPoll)
	}
	r.RequeueAt(d.NextDeletion)
	if removed || !d.NextDeletion.IsZero() && time.Until(d.NextDeletion) < deletionNotice {
		r.NoteProgress()
	}
	return d.Status(d.Claim.Node, removed, d.Now)
}

func (d *draining) evictionEvents() (events []*corev1.Event) {
	for i, answer := range d.answers {
		if answer == nil {
			events = append(events, explain.Eviction(d.Claim.Termination).About("v1", "Pod", d.Evict[i], d.Now))
		}
	}
	return events
}

// record stores how far each drain has come, and tells those who watch a Node that its drain is stuck.
func (r reconciler) record(ctx context.Context, all []*draining) error {
	var events []*corev1.Event
	type change struct {
		status     state.NodeStatus
		deadline   time.Time
		escalation state.Escalation
	}
	changes := map[string]change{}
	for _, d := range all {
		status := r.status(d)
		if next := (change{status, d.Postpone, drain.Escalation(d.Input, d.Step)}); next != (change{status: d.Claim.Node}) || status.Waiting == "" {
			changes[d.Claim.ID] = next
		}
		events = append(append(events, d.surgeEvents()...), d.evictionEvents()...)
		if status.Stuck || d.Refusal.Lasting {
			events = append(events, cycle.EventAbout(r.NodeOf(d.Claim).Node, "Node", corev1.EventTypeWarning, "FailedDraining", status.Waiting))
		}
	}
	r.Announce(ctx, events...)
	return r.UpdateClaims(ctx, slices.Sorted(maps.Keys(changes)), func(tx *state.Txn, c *state.NodeClaim) {
		next := changes[c.ID]
		tx.SetNode(c, next.status)
		tx.PostponeDeadline(c, next.deadline)
		tx.Escalate(c, next.escalation)
		if next.status.Waiting == "" {
			tx.Terminate(c, c.Termination.Reason, c.Termination.Message)
		}
	})
}
