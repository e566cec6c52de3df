// Package request accepts capacity requests, launches their machines, and ends them.
package request

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Controller reconciles requests.
type Controller struct{ Launcher *launch.Launcher }

// Reconcile takes each of the named requests as far as it can go.
func (w *Controller) Reconcile(ctx context.Context, run *reconcile.Run, names []string) {
	for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(names))), state.MaxAllocations) {
		run.LogDeferred(ctx, w.newBatch(run, chunk).reconcile(ctx))
	}
}

// ReconcilePending tries the requests that wait for capacity, oldest first.
func (w *Controller) ReconcilePending(ctx context.Context, run *reconcile.Run) error {
	blocked := map[string]string{} // what a fit was last refused for
	var names []string
	serve := func() error {
		d := w.newBatch(run, names)
		d.fifo = true
		if err := d.reconcile(ctx); err != nil {
			return err
		}
		maps.Copy(blocked, d.blocked)
		names = nil
		return nil
	}
	for entry, err := range run.Store.PendingEntries(ctx) {
		if err != nil || reconcile.NearDeadline(ctx) {
			return err
		}
		if blocked[entry.SchedulingKey] == entry.Reason {
			continue // it would be told what it already shows
		}
		if names = append(names, entry.Request); len(names) == state.MaxAllocations {
			if err := serve(); err != nil {
				return err
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	return serve()
}
