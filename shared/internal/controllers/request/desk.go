package request

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// batch works on as many requests as one transaction holds, or on one static pool.
type batch struct {
	*Controller
	run   *reconcile.Run
	names []string
	ops   []requestOp
	// fifo keeps a request from sharing an earlier one's launch ahead of those in between.
	fifo bool

	// tx is nil when they must be read again.
	tx *state.Txn
	// blocked holds, by fit, why requests were parked.
	blocked map[string]string
}

// recheck is when a newly parked request looks again. What it waits for may
// have come just before it joined the line, when there was nobody to wake.
const recheck = 2 * time.Second

// reconcile applies the orders and brings each request as far as it can go. Without an error, the orders are stored.
func (d *batch) reconcile(ctx context.Context) error {
	err := d.retry(ctx, func() error { return d.reconcileOnce(ctx, true) })
	if err != nil {
		// The requests can be stored without their launches, which makes them due.
		logged(ctx, d.run, err)
		if err = d.retry(ctx, func() error { return d.reconcileOnce(ctx, false) }); err != nil {
			return err
		}
	}
	for _, name := range d.names {
		if r := d.tx.Requests[name]; r != nil && r.Termination != nil && r.Active > 0 {
			logged(ctx, d.run, d.drainClaims(ctx, r))
		}
	}
	return nil
}

func (d *batch) retry(ctx context.Context, try func() error) error {
	return d.run.RetryOnConflict(ctx, func() error {
		err := d.read(ctx)
		if err == nil {
			err = try()
		}
		if err != nil {
			d.tx = nil
		}
		return err
	})
}

func (d *batch) read(ctx context.Context) (err error) {
	if d.tx == nil {
		d.tx, err = d.run.Begin(ctx, d.names...)
	}
	return err
}

// reconcileOnce leaves new requests unwritten until a launch's Intent or its own end, which saves a round trip.
func (d *batch) reconcileOnce(ctx context.Context, launching bool) error {
	for _, o := range d.ops {
		o.apply(d.run, d.tx)
	}
	for _, name := range d.names {
		if r := d.tx.Requests[name]; r != nil {
			d.tx.ApplyRequestTimeouts(r)
		}
	}
	if !launching {
		return d.run.Commit(ctx, d.tx)
	}
	var parked []string
	for _, group := range d.groups() {
		why, err := d.provision(ctx, d.goalOf(group))
		if err != nil {
			return err
		}
		parked = append(parked, d.markUnschedulable(group, why)...)
	}
	if err := d.run.Commit(ctx, d.tx); err != nil {
		return err
	}
	for _, name := range parked {
		d.run.RequeueAt(reconcile.Requests, name, time.Now().Add(recheck))
	}
	return nil
}

// groups divides the requests that want machines into those that can share a call.
func (d *batch) groups() [][]string {
	var keys []string
	var groups [][]string
	for _, r := range d.needingLaunch(d.names) {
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
		if r := d.tx.Requests[name]; r != nil && r.NeedsLaunch(d.tx.Now) {
			wanting = append(wanting, r)
		}
	}
	return wanting
}

func (d *batch) goalOf(group []string) nextLaunchFunc {
	var sequence provisioning.LaunchSequence
	return func(p *provisioning.Planner, tried provisioning.History) (*state.Launch, state.Reason, error) {
		wanting := d.needingLaunch(group)
		if len(wanting) == 0 {
			return nil, state.Reason{}, nil
		}
		l, why := sequence.Next(p, d.tx, wanting, tried)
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
		d.tx.MarkUnschedulable(r, why, fit)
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
	for c, err := range d.run.Store.ClaimsOf(ctx, r) {
		if err != nil {
			return err
		}
		if c.Active() {
			ids = append(ids, c.ID)
		}
	}
	return d.run.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.Drain(m.Claim, r.Termination.Reason, r.Termination.Message)
		}
		return nil
	})
}
