package request

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// batch reconciles as many requests as one transaction holds.
type batch struct {
	reconcile.Session
	launcher *launch.Launcher
	ops      []requestOp
	// fifo keeps a request from sharing an earlier one's launch ahead of those in between.
	fifo bool
	// blocked holds, by scheduling key, why requests were marked unschedulable.
	blocked map[string]string
}

func (w *Controller) newBatch(run *reconcile.Run, names []string) *batch {
	return &batch{Session: reconcile.Session{Run: run, Requests: names}, launcher: w.Launcher}
}

// recheck is when a newly parked request looks again. What it waits for may
// have come just before it joined the line, when there was nobody to wake.
const recheck = 2 * time.Second

// reconcile applies the orders and brings each request as far as it can go. Without an error, the orders are stored.
func (d *batch) reconcile(ctx context.Context) error {
	err := d.Do(ctx, func() error { return d.reconcileOnce(ctx) })
	if err != nil {
		// The requests can be stored without their launches, which makes them due.
		d.LogDeferred(ctx, err)
		if err = d.Do(ctx, func() error { return d.storeOnly(ctx) }); err != nil {
			return err
		}
	}
	for _, name := range d.Requests {
		if r := d.Txn.Requests[name]; r != nil && r.Termination != nil && r.Active > 0 {
			d.LogDeferred(ctx, d.drainClaims(ctx, r))
		}
	}
	return nil
}

func (d *batch) applyOps() {
	for _, o := range d.ops {
		o.apply(d.Run, d.Txn)
	}
	for _, name := range d.Requests {
		if r := d.Txn.Requests[name]; r != nil {
			d.Txn.ApplyRequestTimeouts(r)
		}
	}
}

func (d *batch) storeOnly(ctx context.Context) error {
	d.applyOps()
	return d.Commit(ctx, d.Txn)
}

// reconcileOnce leaves new requests unwritten until a launch's Intent or its own end, which saves a round trip.
func (d *batch) reconcileOnce(ctx context.Context) error {
	d.applyOps()
	var parked []string
	for _, group := range d.groups() {
		why, err := d.launcher.Provision(ctx, &d.Session, d.nextLaunchFor(group))
		if err != nil {
			return err
		}
		parked = append(parked, d.markUnschedulable(group, why)...)
	}
	if err := d.Commit(ctx, d.Txn); err != nil {
		return err
	}
	for _, name := range parked {
		d.RequeueAt(reconcile.Requests, name, time.Now().Add(recheck))
	}
	return nil
}

// groups divides the requests that want machines into those that can share a call.
func (d *batch) groups() [][]string {
	var keys []string
	var groups [][]string
	for _, r := range d.needingLaunch(d.Requests) {
		key := provisioning.BatchKey(r)
		i := slices.Index(keys, key)
		if d.fifo {
			if i = len(keys) - 1; i >= 0 && keys[i] != key {
				i = -1
			}
		}
		if i < 0 {
			i, keys, groups = len(keys), append(keys, key), append(groups, nil)
		}
		groups[i] = append(groups[i], r.Name)
	}
	return groups
}

func (d *batch) needingLaunch(names []string) []*state.Request {
	var wanting []*state.Request
	for _, name := range names {
		if r := d.Txn.Requests[name]; r != nil && r.NeedsLaunch(d.Txn.Now) {
			wanting = append(wanting, r)
		}
	}
	return wanting
}

func (d *batch) nextLaunchFor(group []string) launch.NextFunc {
	var sequence provisioning.LaunchSequence
	return func(p *provisioning.Planner, tried provisioning.History) (*state.Launch, state.Reason, error) {
		wanting := d.needingLaunch(group)
		if len(wanting) == 0 {
			return nil, state.Reason{}, nil
		}
		l, why := sequence.Next(p, d.Txn, wanting, tried)
		return l, why, nil
	}
}

// markUnschedulable has a group's unfilled requests wait, and returns those that have only now joined the line.
func (d *batch) markUnschedulable(group []string, why state.Reason) (joined []string) {
	if why.Code == "" {
		return nil
	}
	for _, r := range d.needingLaunch(group) {
		if !r.Queued && why.RetryAt.IsZero() {
			joined = append(joined, r.Name)
		}
		fit := provisioning.SchedulingKey(r)
		d.Txn.MarkUnschedulable(r, why, fit)
		if d.blocked == nil {
			d.blocked = map[string]string{}
		}
		d.blocked[fit] = why.Code
	}
	return joined
}

// drainClaims ends the machines of a stopped request. Those of an open launch are ended as it records them.
func (d *batch) drainClaims(ctx context.Context, r *state.Request) error {
	var ids []string
	for c, err := range d.Store.ClaimsOf(ctx, r) {
		if err != nil {
			return err
		}
		if c.Active() {
			ids = append(ids, c.ID)
		}
	}
	return d.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.Drain(m.Claim, r.Termination.Reason, r.Termination.Message)
		}
		return nil
	})
}
