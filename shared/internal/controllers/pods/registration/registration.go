// Package registration matches Nodes with their machines, labels and initializes them, and removes those whose machines are gone.
package registration

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// Cloud is what the controller needs of EC2.
type Cloud interface {
	// Instances leaves out those that EC2 does not show, which may yet be running.
	Instances(ctx context.Context, ids []string) ([]compute.Instance, error)
}

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	Cloud Cloud

	// claimless holds, for each Node that had no claim, when to look for one again.
	claimless map[types.UID]time.Time
	// compared is when all machines were last compared with their Nodes.
	compared time.Time
}

type reconciler struct {
	*Controller
	*cycle.Cycle
}

// Reconcile follows the Nodes that need attention. gone names machines whose claims a message says have been removed.
func (ctl *Controller) Reconcile(ctx context.Context, c *cycle.Cycle, gone []string) error {
	r := reconciler{ctl, c}
	if err := r.matchNodes(ctx, gone); err != nil {
		return err
	}
	if err := r.recordNodes(ctx); err != nil {
		return err
	}
	if err := r.applyTimeouts(ctx); err != nil {
		return err
	}
	return r.updateNodes(ctx)
}

// CollectGarbage compares all machines with their Nodes, now and then.
func (ctl *Controller) CollectGarbage(ctx context.Context, c *cycle.Cycle) error {
	if time.Since(ctl.compared) < c.ScanGap() {
		return nil
	}
	ctl.compared = time.Now()
	return reconciler{ctl, c}.endStrays(ctx)
}
