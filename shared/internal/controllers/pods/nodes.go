package pods

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// recordNodes stores in each claim how far its Node has come. It goes before any change of the Node, which is
// how a later pass finds the work that a crash has left.
func (p *pass) recordNodes(ctx context.Context) error {
	expected := registration.Expect(p.cluster(), p.nodesWhere(func(c *state.NodeClaim) bool { return isEnding(c) || p.isChosen(c) }))
	changed := p.claimsWhere(func(c *state.NodeClaim) bool {
		n := p.nodeOf(c)
		return n != nil && (p.statusOf(c, n, expected, time.Now()) != c.Node || n.DeletionTimestamp != nil && c.Active())
	})
	err := p.updateClaims(ctx, idsOf(changed), func(tx *state.Txn, c *state.NodeClaim) {
		n := p.nodeOf(c)
		tx.SetNode(c, p.statusOf(c, n, expected, tx.Now))
		if n.DeletionTimestamp != nil {
			tx.Drain(c, state.NodeDeleted, "its Node was deleted")
		}
	})
	if err != nil {
		return err
	}
	return p.endWithoutNode(ctx, p.claimsWhere(p.hasLostNode))
}

func (p *pass) statusOf(c *state.NodeClaim, n *scheduling.Node, expected registration.Expected, now time.Time) state.NodeStatus {
	status := c.Node
	status.Cluster, status.Name, status.UID = p.run.Deployment.Cluster, n.Name, string(n.UID)
	if status.Initialized.IsZero() && c.Active() {
		registered := n.DeepCopy()
		registration.Register(registered, c, p.run.Deployment.Name)
		status.Waiting = registration.WhyNotInitialized(registered, c, expected.Devices(c.Workloads))
		if status.Waiting == "" {
			status.Initialized = now
		}
	}
	return status
}

// hasLostNode is false for a machine of another cluster, in case the deployment has been pointed elsewhere.
func (p *pass) hasLostNode(c *state.NodeClaim) bool {
	return c.Node.Cluster == p.run.Deployment.Cluster && c.Joined() && p.nodeOf(c) == nil && !c.ShouldTerminate(time.Now())
}

// endWithoutNode terminates the machines whose Nodes the API server itself says are gone.
func (p *pass) endWithoutNode(ctx context.Context, claims []*state.NodeClaim) error {
	var ids []string
	for _, c := range claims {
		n, err := p.client.Node(ctx, c.Node.Name)
		if err != nil {
			return err
		}
		if n == nil || (&scheduling.Node{Node: n}).InstanceID() != c.ID {
			ids = append(ids, c.ID)
		}
	}
	return p.updateClaims(ctx, ids, func(tx *state.Txn, c *state.NodeClaim) { tx.Terminate(c, state.NodeDeleted, "its Node was deleted") })
}

// applyTimeouts ends the machines that have not joined in time, now that the cluster has been seen without them.
func (p *pass) applyTimeouts(ctx context.Context, seen time.Time) error {
	p.status.MarkSeen(seen)
	late := p.claimsWhere(func(c *state.NodeClaim) bool { return c.Active() && c.MissedReadyTimeout(seen) })
	return p.updateClaims(ctx, idsOf(late), (*state.Txn).ApplyClaimTimeouts)
}

// updateNodes brings the labels and taints of the inventory's Nodes in line with their claims.
func (p *pass) updateNodes(ctx context.Context) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range p.claims {
		if n := p.nodeOf(c); n != nil {
			edits[n] = p.editFor(c, n)
		}
	}
	return p.editNodes(ctx, edits)
}

func (p *pass) editFor(c *state.NodeClaim, node *scheduling.Node) func(*corev1.Node) {
	chosen, deployment := p.isChosen(c), p.run.Deployment.Name
	admit := node.TaintKeepsDaemonSetOff()
	return func(n *corev1.Node) {
		registration.Register(n, c, deployment)
		if !c.Node.Initialized.IsZero() {
			registration.MarkInitialized(n)
		}
		if !registration.IsReserved(c) {
			registration.Open(n)
		} else if admit {
			registration.AdmitDaemonSets(n)
		}
		switch {
		case !c.Active():
			drain.Cordon(n)
		case chosen:
			drain.Taint(n)
		default:
			drain.Untaint(n)
		}
	}
}

// editNodes patches those of the Nodes that their edits change, and puts the results in the view.
func (p *pass) editNodes(ctx context.Context, edits map[*scheduling.Node]func(*corev1.Node)) error {
	nodes := slices.SortedFunc(maps.Keys(edits), byName)
	nodes = slices.DeleteFunc(nodes, func(n *scheduling.Node) bool {
		edited := n.DeepCopy()
		edits[n](edited)
		return equality.Semantic.DeepEqual(edited, n.Node)
	})
	patched := make([]*corev1.Node, len(nodes))
	err := p.underLease(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		patched[i], err = p.client.UpdateNode(ctx, nodes[i].Node, edits[nodes[i]])
		return err
	})
	for _, n := range patched {
		if n != nil {
			p.view.Store.Set(n)
			p.status.NodeVersion = kube.Later(p.status.NodeVersion, n.ResourceVersion)
		}
	}
	return err
}
