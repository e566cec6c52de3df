// Package disruption starts and advances the moves of machines that have Nodes.
package disruption

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
)

// Cloud is what the controller needs of EC2.
type Cloud interface {
	// Impaired lists the account's instances that fail a status check.
	Impaired(ctx context.Context) ([]string, error)
}

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	Cloud Cloud

	surveyed surveyResult
}

type reconciler struct {
	*Controller
	*cycle.Cycle
}

// Advance takes each move to its next stage.
func (ctl *Controller) Advance(ctx context.Context, c *cycle.Cycle) error {
	return reconciler{ctl, c}.advanceMoves(ctx)
}

// Evaluate starts the moves that are worth making.
func (ctl *Controller) Evaluate(ctx context.Context, c *cycle.Cycle) error {
	r := reconciler{ctl, c}
	if err := r.checkStatus(ctx); err != nil {
		return err
	}
	return r.survey(ctx)
}
