package disruption

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// recordPodEvents notes on Nodes when their pods last changed. A new view knows nothing of the pods that have gone, and would cut consolidateAfter short.
func (r reconciler) recordPodEvents(ctx context.Context) error {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return err
	}
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range all {
		n, pool := r.NodeOf(c), r.Config.Pool(c.Pool)
		if n == nil || pool == nil || !cycle.IsForPods(c) || !c.Active() {
			continue
		}
		wait := pool.Spec.Disruption.ConsolidateAfter.Value()
		if precision := max(wait/10, time.Minute); wait > precision && n.UnrecordedPodEvents() > precision {
			edits[n] = n.RecordLastPodEvent()
		}
	}
	return r.EditNodes(ctx, edits)
}

// taintNodes keeps new pods off the Nodes of the moves that are launching, and lets them back onto those of moves that were undone.
// A move's settleTime starts again if its taint comes late.
func (r reconciler) taintNodes(ctx context.Context) error {
	untainted := slices.DeleteFunc(slices.Clone(r.Moves), func(m *state.Move) bool { return m.Stage != state.Launching || !r.lacksTaint(m) })
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range r.ClaimsWhere((*state.NodeClaim).Active) {
		if n := r.NodeOf(c); n != nil && r.IsChosen(c) {
			edits[n] = drain.Taint
		} else if n != nil {
			edits[n] = drain.Untaint
		}
	}
	errs := []error{r.EditNodes(ctx, edits)}
	for _, m := range untainted {
		if time.Since(m.Since) > time.Second {
			errs = append(errs, r.update(ctx, m, func(tx *state.Txn, m *state.Move) error { tx.RestartStage(m); return nil }))
		}
	}
	return errors.Join(errs...)
}

// CordonBeforeDrains cordons the outdated Nodes that a drain could send pods to before the next evaluation: those that have just joined,
// and all if a roll's move begins to drain, since an earlier attempt to cordon them may have failed.
func (ctl *Controller) CordonBeforeDrains(ctx context.Context, c *cycle.Cycle) error {
	claims := c.ClaimsWhere(func(claim *state.NodeClaim) bool { return !claim.Node.Opened.Before(c.Began) })
	beginsToDrain := func(m *state.Move) bool {
		return m.AvoidsOutdated && m.Stage == state.Draining && !m.Since.Before(c.Began)
	}
	if slices.ContainsFunc(c.Moves, beginsToDrain) {
		all, err := c.AllClaims(ctx)
		if err != nil {
			return err
		}
		claims = slices.Collect(maps.Values(all))
	}
	return reconciler{ctl, c}.cordonOutdated(ctx, claims)
}

// cordonOutdated cordons the Nodes that a roll has yet to reach, and uncordons the others. One that a pod with no other place would fit stays open.
func (r reconciler) cordonOutdated(ctx context.Context, claims []*state.NodeClaim) error {
	cordoned := disruption.ToCordon(r.Config, claims, r.Moves)
	waiting := map[string]*scheduling.Pod{}
	for _, u := range cmp.Or(r.Plan, &scheduling.Plan{}).Unplaced {
		if u.Pod.Spec.NodeName == "" {
			waiting[u.Pod.Shape] = u.Pod
		}
	}
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range claims {
		switch n := r.NodeOf(c); {
		case n == nil || !c.Active():
		case cordoned[c.ID] && (r.Config.Pool(c.Pool).Deleting() || !r.fitsAny(n, waiting)):
			edits[n] = drain.CordonOutdated
		case drain.IsCordonedAsOutdated(n.Node):
			edits[n] = drain.UncordonOutdated
		}
	}
	return r.EditNodes(ctx, edits)
}

func (r reconciler) fitsAny(n *scheduling.Node, pods map[string]*scheduling.Pod) bool {
	free := n.Allocatable().Minus(n.Requests())
	for _, pod := range pods {
		if count, _ := free.Holds(pod.Requests()); count > 0 && scheduling.Fits(r.Cluster(), pod, n).Code == "" {
			return true
		}
	}
	return false
}
