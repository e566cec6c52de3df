// Package termination drains the Nodes of ending machines.
package termination

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
)

type reconciler struct{ *cycle.Cycle }

// Cordon closes the Nodes of ending machines.
func Cordon(ctx context.Context, c *cycle.Cycle) error { return reconciler{c}.cordonNodes(ctx) }

// Drain evicts what may be evicted from those Nodes, and terminates the machines that have no pod left.
func Drain(ctx context.Context, c *cycle.Cycle) error { return reconciler{c}.drainNodes(ctx) }
