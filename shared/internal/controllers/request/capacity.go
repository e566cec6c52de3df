// Package request serves the capacity queue: it accepts requests, and launches for them and for static pools.
package request

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclaim"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Controller is the capacity function. It is not safe for concurrent use.
type Controller struct {
	launcher *launch.Launcher
	catalog  catalog.Cache
}

// New returns a worker with cold caches.
func New(cloud launch.Cloud) *Controller { return &Controller{launcher: launch.New(cloud)} }

// Handle serves one batch. A wake is never delivered again: what it names stays due.
func (w *Controller) Handle(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	woken := w.resume(ctx, run, inbox.Names(messages, reconcile.Launches), false)
	if slices.ContainsFunc(messages, func(m *inbox.Message) bool { return m.Requeue.Subject == reconcile.PendingRequests }) {
		logged(ctx, run, w.serveWaiters(ctx, run))
	}
	w.serveMessages(ctx, run, messages)
	nodeclaim.HandleSignalsAndDeletes(ctx, run, messages, true)

	woken = append(woken, inbox.Names(messages, reconcile.Requests)...)
	slices.Sort(woken)
	for names := range slices.Chunk(slices.Compact(woken), state.MaxAllocations) {
		logged(ctx, run, (&batch{Controller: w, run: run, names: names}).reconcile(ctx))
	}
	for _, pool := range inbox.Names(messages, reconcile.StaticPools) {
		logged(ctx, run, (&batch{Controller: w, run: run}).steer(ctx, pool))
	}
}

// resume takes over open launches that are due or, if eager, at once. It returns the requests of those that it closed.
func (w *Controller) resume(ctx context.Context, run *reconcile.Run, ids []string, eager bool) (requests []string) {
	launches, err := run.Store.Launches(ctx, ids...)
	logged(ctx, run, err)
	for _, id := range ids {
		l, now := launches[id], time.Now()
		if l == nil || l.IsClosed() || reconcile.NearDeadline(ctx) || !eager && l.Result == nil && now.Before(l.NextTry(now)) {
			continue
		}
		served := l.RequestNames()
		if _, err := w.launcher.Resume(ctx, run, l); err == nil {
			requests = append(requests, served...)
		} else if !errors.Is(err, launch.ErrUnsettled) {
			logged(ctx, run, err)
		}
	}
	return requests
}

// serveWaiters goes down the line, oldest first.
func (w *Controller) serveWaiters(ctx context.Context, run *reconcile.Run) error {
	blocked := map[string]string{} // what a fit was last refused for
	var names []string
	serve := func() error {
		d := &batch{Controller: w, run: run, names: names, fifo: true}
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

func logged(ctx context.Context, run *reconcile.Run, err error) {
	if err != nil {
		run.Log.ErrorContext(ctx, "work left to the sweep", "error", err)
	}
}
