// Package termination drains the Nodes of ending machines.
package termination

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
)

type reconciler struct{ *cycle.Cycle }

// Cordon closes the Nodes of ending machines.
func Cordon(ctx context.Context, c *cycle.Cycle) error {
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, node := range c.NodesWhere(cycle.IsEnding) {
		setTaint := drain.Untaint
		if drain.NeedsTaint(c.Cluster(), node) {
			setTaint = drain.Taint
		}
		edits[node] = func(n *corev1.Node) {
			registration.Open(n)
			drain.Cordon(n)
			setTaint(n)
		}
	}
	return c.EditNodes(ctx, edits)
}
