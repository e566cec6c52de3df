package registration

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// recordNodes stores in each claim how far its Node has come. It goes before any change of the Node, which is
// how a later cycle finds the work that a crash has left.
func (r reconciler) recordNodes(ctx context.Context) error {
	expected := registration.Expect(r.Cluster(), r.NodesWhere(func(c *state.NodeClaim) bool { return cycle.IsEnding(c) || r.IsChosen(c) }))
	changed := r.ClaimsWhere(func(c *state.NodeClaim) bool {
		n := r.NodeOf(c)
		return n != nil && (r.statusOf(c, n, expected, time.Now()) != c.Node || n.DeletionTimestamp != nil && c.Active())
	})
	err := r.UpdateClaims(ctx, cycle.IDs(changed), func(tx *state.Txn, c *state.NodeClaim) {
		n := r.NodeOf(c)
		tx.SetNode(c, r.statusOf(c, n, expected, tx.Now))
		if n.DeletionTimestamp != nil {
			tx.Drain(c, state.NodeDeleted, "its Node was deleted")
		}
	})
	if err != nil {
		return err
	}
	r.timeNodes(changed)
	return r.endWithoutNode(ctx, r.ClaimsWhere(r.hasLostNode))
}

// timeNodes notes how long the Nodes that have just been initialized took. The claims are as they were before.
func (r reconciler) timeNodes(before []*state.NodeClaim) {
	for _, was := range before {
		if c := r.Claims[was.ID]; c != nil && c.TakenOver.IsZero() && was.Node.Initialized.IsZero() && !c.Node.Initialized.IsZero() {
			r.Run.Stats.TimesToNode = append(r.Run.Stats.TimesToNode, c.Node.Initialized.Sub(c.Launched))
		}
	}
}

func (r reconciler) statusOf(c *state.NodeClaim, n *scheduling.Node, expected registration.Expected, now time.Time) state.NodeStatus {
	status := c.Node
	status.Cluster, status.Name, status.UID = r.Run.Deployment.Cluster, n.Name, string(n.UID)
	if status.Initialized.IsZero() && c.Active() {
		registered := n.DeepCopy()
		registration.Register(registered, c, r.Run.Deployment.Name)
		status.Waiting = registration.WhyNotInitialized(registered, c, expected.Devices(c.Workloads))
		if status.Waiting == "" {
			status.Initialized = now
		}
	}
	return status
}

// hasLostNode is false for a machine of another cluster, in case the deployment has been pointed elsewhere.
func (r reconciler) hasLostNode(c *state.NodeClaim) bool {
	return c.Node.Cluster == r.Run.Deployment.Cluster && c.Joined() && r.NodeOf(c) == nil && !c.Terminating()
}

// endWithoutNode terminates the machines whose Nodes the API server itself says are gone.
func (r reconciler) endWithoutNode(ctx context.Context, claims []*state.NodeClaim) error {
	var ids []string
	for _, c := range claims {
		n, err := r.Client.Node(ctx, c.Node.Name)
		if err != nil {
			return err
		}
		if n == nil || (&scheduling.Node{Node: n}).InstanceID() != c.ID {
			ids = append(ids, c.ID)
		}
	}
	return r.UpdateClaims(ctx, ids, func(tx *state.Txn, c *state.NodeClaim) { tx.Terminate(c, state.NodeDeleted, "its Node was deleted") })
}

// applyTimeouts ends the machines that have not joined in time, now that the cluster has been seen without them.
func (r reconciler) applyTimeouts(ctx context.Context) error {
	seen := r.NodesSeen()
	r.Status.MarkSeen(r.Began, seen)
	late := r.ClaimsWhere(func(c *state.NodeClaim) bool { return c.Active() && c.MissedReadyTimeout(seen) })
	return r.UpdateClaims(ctx, cycle.IDs(late), (*state.Txn).ApplyClaimTimeouts)
}

// updateNodes brings the labels and taints of the inventory's Nodes in line with their claims.
func (r reconciler) updateNodes(ctx context.Context) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range r.Claims {
		if n := r.NodeOf(c); n != nil && string(n.UID) == c.Node.UID {
			edits[n] = r.editFor(c, n)
		}
	}
	return r.EditNodes(ctx, edits)
}

func (r reconciler) editFor(c *state.NodeClaim, node *scheduling.Node) func(*corev1.Node) {
	deployment := r.Run.Deployment.Name
	admit := node.TaintKeepsDaemonSetOff()
	return func(n *corev1.Node) {
		registration.Register(n, c, deployment)
		if !c.Node.Initialized.IsZero() {
			registration.MarkInitialized(n)
		}
		switch {
		case !c.Active(): // it keeps our taint until it is cordoned
		case !registration.IsReserved(c):
			registration.Open(n)
		case admit:
			registration.AdmitDaemonSets(n)
		}
	}
}
