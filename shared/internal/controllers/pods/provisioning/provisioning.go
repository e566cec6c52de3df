// Package provisioning launches machines for pods that need room, and binds those pods to them.
package provisioning

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
)

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	// batched holds the pending pods that a batch has waited for.
	batched map[types.UID]bool
	stalled stalledPlan
}

type reconciler struct {
	*Controller
	*cycle.Cycle
}

// Bind notes what new Nodes show, gives them the pods that their machines were bought for, and opens them.
func (ctl *Controller) Bind(ctx context.Context, c *cycle.Cycle) error {
	r := reconciler{ctl, c}
	r.observe()
	return r.bindPlannedPods(ctx)
}

// Schedule sets the cycle's Plan.
func (ctl *Controller) Schedule(ctx context.Context, c *cycle.Cycle) error {
	return reconciler{ctl, c}.schedule(ctx)
}

// Provision launches for the cycle's Plan, and reports where each pending pod will go.
func (ctl *Controller) Provision(ctx context.Context, c *cycle.Cycle) error {
	if c.Plan == nil {
		return nil // Schedule has failed, and has said why
	}
	r := reconciler{ctl, c}
	r.noteConsolidation()
	if err := r.provision(ctx); err != nil {
		return err
	}
	r.reportBuffers()
	return r.reportPods(ctx)
}
