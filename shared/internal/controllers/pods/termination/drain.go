package termination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// drainPoll is for evicted pods and disruption budgets, which the watcher does not follow.
	drainPoll = 5 * time.Second
	// deletionNotice is how long before a pod's deletion the polls stop leaving gaps for the sweep to fill.
	deletionNotice = 2 * time.Minute
)

// draining is one machine's step, and what came of it.
type draining struct {
	drain.Step
	evicted bool
	// read is false if its pods could not be listed.
	read bool
}

// drainNodes takes the next step on each ending machine, and terminates those that have no pod left.
func (r reconciler) drainNodes(ctx context.Context) error {
	claims := r.ClaimsWhere(func(c *state.NodeClaim) bool {
		n := r.NodeOf(c)
		return cycle.IsEnding(c) && !c.ShouldTerminate(time.Now()) && n != nil && drain.IsTainted(n.Node)
	})
	if len(claims) == 0 {
		return nil
	}
	r.RequeueAfter(drainPoll)
	if r.Plan == nil {
		r.Plan = &scheduling.Plan{} // planning has failed, so no pod is known to have room
		defer func() { r.Plan = nil }()
	}
	confirmed, err := r.confirmRoom(ctx, claims)
	if err != nil {
		return err
	}
	whyNoRoom := r.whyNoRoom(confirmed)
	inputs, steps := make([]drain.Input, len(claims)), make([]draining, len(claims))
	for i, c := range claims {
		inputs[i] = drain.Input{Claim: c, Attachments: len(r.Cluster().Attachments(c.Node.Name)), WhyNoRoom: whyNoRoom}
	}
	err = r.UnderLease(ctx, len(claims), func(ctx context.Context, i int) (err error) {
		steps[i], err = r.drainNode(ctx, inputs[i])
		return err
	})
	if err != nil {
		return err
	}
	changed := map[string]draining{}
	for i, c := range claims {
		if next := steps[i].NextDeletion; steps[i].evicted || !next.IsZero() && time.Until(next) < deletionNotice {
			r.NoteProgress()
		}
		if s := steps[i]; s.read && (s.Waiting == "" || s.Waiting != c.Node.Waiting || !s.Emptied.Equal(c.Node.Emptied)) {
			changed[c.ID] = s
		}
	}
	claims = slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return !changed[c.ID].read })
	return r.UpdateClaims(ctx, cycle.IDs(claims), func(tx *state.Txn, c *state.NodeClaim) {
		status := c.Node
		status.Waiting, status.Emptied = changed[c.ID].Waiting, changed[c.ID].Emptied
		tx.SetNode(c, status)
		if status.Waiting == "" {
			tx.Terminate(c, c.Termination.Reason, c.Termination.Message)
		}
	})
}

// drainNode asks the API server for the Node's pods, since a cache that missed one would have it killed.
func (r reconciler) drainNode(ctx context.Context, in drain.Input) (d draining, err error) {
	if in.Pods, err = r.Client.PodsOn(ctx, in.Claim.Node.Name); err != nil {
		return d, err
	}
	in.Now = time.Now().UTC()
	d = draining{Step: drain.Decide(in), read: true}
	for _, deletion := range d.Delete {
		err = errors.Join(err, r.Client.DeletePod(ctx, deletion.Pod, deletion.GraceSeconds))
	}
	var refusal string
	for _, pod := range d.Evict {
		switch failure := r.Client.Evict(ctx, pod); {
		case failure == nil:
			d.evicted = true
		case apierrors.IsTooManyRequests(failure):
			refusal = cmp.Or(refusal, fmt.Sprintf("pod %s/%s is held by its PodDisruptionBudget", pod.Namespace, pod.Name))
		case apierrors.IsInternalError(failure), kube.IsRefused(failure): // as when it has two budgets, or by a webhook
			refusal = cmp.Or(refusal, fmt.Sprintf("pod %s/%s cannot be evicted: %.200s", pod.Namespace, pod.Name, failure))
		default:
			err = errors.Join(err, fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, failure))
		}
	}
	d.Waiting = cmp.Or(refusal, d.Waiting)
	return d, err
}

// whyNoRoom returns a function that tells from the plan whether a pod's replacement could start now.
func (r reconciler) whyNoRoom(confirmed map[string]bool) func(*corev1.Pod) string {
	reasons := map[types.UID]string{}
	for _, u := range r.Plan.Unplaced {
		reasons[u.Pod.UID] = fmt.Sprintf("%.200s", u.Reason.Message)
	}
	for _, where := range r.Plan.Placed {
		switch {
		case !r.isReadyRoom(where):
			reasons[where.Pod.UID] = "a machine for it is on its way"
		case !confirmed[where.Node]:
			reasons[where.Pod.UID] = "Node " + where.Node + " has just changed, and is looked at again"
		default:
			reasons[where.Pod.UID] = ""
		}
	}
	return func(pod *corev1.Pod) string {
		if why, planned := reasons[pod.UID]; planned {
			return why
		}
		return "it has only just arrived"
	}
}

// isReadyRoom reports whether a place could take its pod now.
func (r reconciler) isReadyRoom(where scheduling.Placement) bool {
	if where.Machine == "" {
		return where.Node != ""
	}
	c := r.Claims[where.Machine]
	return c != nil && c.Joining() && r.IsReadyForPods(c) && !where.Misfit
}

// cordonNodes closes the Nodes of ending machines for good.
func (r reconciler) cordonNodes(ctx context.Context) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, n := range r.NodesWhere(cycle.IsEnding) {
		edits[n] = func(n *corev1.Node) {
			registration.Open(n)
			drain.Cordon(n)
		}
	}
	return r.EditNodes(ctx, edits)
}
