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
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, names []string) {
	for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(names))), state.MaxAllocations) {
		run.LogDeferred(ctx, ctl.newBatch(run, chunk).reconcile(ctx))
	}
}

// ReconcilePending tries the requests that wait for capacity, oldest first.
func (ctl *Controller) ReconcilePending(ctx context.Context, run *reconcile.Run) error {
	blocked := map[string]string{} // by scheduling key, why the last request was refused
	var names []string
	serve := func() error {
		b := ctl.newBatch(run, names)
		b.fifo = true
		if err := b.reconcile(ctx); err != nil {
			return err
		}
		maps.Copy(blocked, b.blocked)
		names = nil
		return nil
	}
	for entry, err := range run.Store.PendingEntries(ctx) {
		if err != nil || reconcile.NearDeadline(ctx) {
			return err
		}
		if blocked[entry.SchedulingKey] == entry.Reason {
			continue // an older request with the same requirements has just failed for the reason that this one already reports
		}
		names = append(names, entry.Request)
		if len(names) == state.MaxAllocations {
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
