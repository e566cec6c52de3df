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

// Worker is the capacity function. It is not safe for concurrent use.
type Worker struct {
	launcher *launch.Launcher
	catalog  catalog.Cache
}

// New returns a worker with cold caches.
func New(cloud launch.Cloud) *Worker { return &Worker{launcher: launch.New(cloud)} }

// Handle serves one batch. A wake is never delivered again: what it names stays due.
func (w *Worker) Handle(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	woken := w.resume(ctx, run, inbox.Names(messages, reconcile.Launches), false)
	if slices.ContainsFunc(messages, func(m *inbox.Message) bool { return m.Wake.Subject == reconcile.Waiters }) {
		logged(ctx, run, w.serveWaiters(ctx, run))
	}
	w.serveMessages(ctx, run, messages)
	nodeclaim.Obey(ctx, run, messages, true)

	woken = append(woken, inbox.Names(messages, reconcile.Requests)...)
	slices.Sort(woken)
	for names := range slices.Chunk(slices.Compact(woken), state.MaxShares) {
		logged(ctx, run, (&desk{Worker: w, run: run, names: names}).serve(ctx))
	}
	for _, pool := range inbox.Names(messages, reconcile.StaticPools) {
		logged(ctx, run, (&desk{Worker: w, run: run}).steer(ctx, pool))
	}
}

// resume takes over open launches that are due or, if eager, at once. It returns the requests of those that it closed.
func (w *Worker) resume(ctx context.Context, run *reconcile.Run, ids []string, eager bool) (requests []string) {
	launches, err := run.Store.Launches(ctx, ids...)
	logged(ctx, run, err)
	for _, id := range ids {
		l, now := launches[id], time.Now()
		if l == nil || l.IsClosed() || reconcile.Hurried(ctx) || !eager && l.Result == nil && now.Before(l.NextTry(now)) {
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
func (w *Worker) serveWaiters(ctx context.Context, run *reconcile.Run) error {
	blocked := map[string]string{} // what a fit was last refused for
	var names []string
	serve := func() error {
		d := &desk{Worker: w, run: run, names: names, inOrder: true}
		if err := d.serve(ctx); err != nil {
			return err
		}
		maps.Copy(blocked, d.blocked)
		names = nil
		return nil
	}
	for waiter, err := range run.Store.Waiters(ctx) {
		if err != nil || reconcile.Hurried(ctx) {
			return err
		}
		if blocked[waiter.Fit] == waiter.Reason {
			continue // it would be told what it already shows
		}
		if names = append(names, waiter.Request); len(names) == state.MaxShares {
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
