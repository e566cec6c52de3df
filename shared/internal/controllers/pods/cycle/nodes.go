package cycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// EditNodes patches those of the Nodes that their edits change, and puts the results in the view.
func (cy *Cycle) EditNodes(ctx context.Context, edits map[*scheduling.Node]func(*corev1.Node)) error {
	nodes := slices.SortedFunc(maps.Keys(edits), ByName)
	nodes = slices.DeleteFunc(nodes, func(n *scheduling.Node) bool {
		edited := n.DeepCopy()
		edits[n](edited)
		return equality.Semantic.DeepEqual(edited, n.Node)
	})
	patched := make([]*corev1.Node, len(nodes))
	err := cy.UnderLease(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		patched[i], err = cy.Client.UpdateNode(ctx, nodes[i].Node, edits[nodes[i]])
		return err
	})
	var last string // the stored one is not compared, as it may be of a cluster that has been recreated
	for _, n := range patched {
		if n != nil {
			cy.view.Remember(kube.Nodes, n)
			last = kube.Later(last, n.ResourceVersion)
		}
	}
	cy.Status.NodeVersion = cmp.Or(last, cy.Status.NodeVersion)
	return err
}

// IsReadyForPods reports whether a machine's Node is initialized and has its DaemonSet pods.
func (cy *Cycle) IsReadyForPods(c *state.NodeClaim) bool {
	n := cy.NodeOf(c)
	if n == nil || c.Node.Initialized.IsZero() || !registration.IsRegistered(n.Node) {
		return false
	}
	if len(scheduling.MissingDaemonSets(cy.Cluster(), n)) > 0 && time.Since(c.Node.Initialized) < registration.DaemonSetWait {
		cy.RequeueAfter(max(daemonSetPoll, time.Since(c.Node.Initialized)/2))
		return false
	}
	return true
}

// ByName orders Nodes.
func ByName(x, y *scheduling.Node) int { return cmp.Compare(x.Name, y.Name) }

// daemonSetPoll is for DaemonSet pods, whose binding the watcher does not report.
const daemonSetPoll = time.Second
