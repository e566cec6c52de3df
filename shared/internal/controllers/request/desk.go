package request

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// desk works on as many requests as one transaction holds, or on one static pool.
type desk struct {
	*Worker
	run    *reconcile.Run
	names  []string
	orders []order
	// inOrder keeps a request from sharing an earlier one's launch ahead of those in between.
	inOrder bool

	// books is nil when they must be read again.
	books *state.Books
	// blocked holds, by fit, why requests were parked.
	blocked map[string]string
}

// recheck is when a newly parked request looks again. What it waits for may
// have come just before it joined the line, when there was nobody to wake.
const recheck = 2 * time.Second

// serve applies the orders and brings each request as far as it can go. Without an error, the orders are stored.
func (d *desk) serve(ctx context.Context) error {
	err := d.retry(ctx, func() error { return d.pass(ctx, true) })
	if err != nil {
		// The requests can be stored without their launches, which makes them due.
		logged(ctx, d.run, err)
		if err = d.retry(ctx, func() error { return d.pass(ctx, false) }); err != nil {
			return err
		}
	}
	for _, name := range d.names {
		if r := d.books.Requests[name]; r != nil && r.Stop != nil && r.Active > 0 {
			logged(ctx, d.run, d.endMachines(ctx, r))
		}
	}
	return nil
}

func (d *desk) retry(ctx context.Context, try func() error) error {
	return d.run.Retry(ctx, func() error {
		err := d.read(ctx)
		if err == nil {
			err = try()
		}
		if err != nil {
			d.books = nil
		}
		return err
	})
}

func (d *desk) read(ctx context.Context) (err error) {
	if d.books == nil {
		d.books, err = d.run.Books(ctx, d.names...)
	}
	return err
}

// pass leaves new requests unwritten until a launch's Intent or its own end, which saves a round trip.
func (d *desk) pass(ctx context.Context, launching bool) error {
	for _, o := range d.orders {
		o.apply(d.run, d.books)
	}
	for _, name := range d.names {
		if r := d.books.Requests[name]; r != nil {
			d.books.AgeRequest(r)
		}
	}
	if !launching {
		return d.run.Commit(ctx, d.books)
	}
	var parked []string
	for _, group := range d.groups() {
		why, err := d.pursue(ctx, d.goalOf(group))
		if err != nil {
			return err
		}
		parked = append(parked, d.park(group, why)...)
	}
	if err := d.run.Commit(ctx, d.books); err != nil {
		return err
	}
	for _, name := range parked {
		d.run.WakeAt(reconcile.Requests, name, time.Now().Add(recheck))
	}
	return nil
}

// groups divides the requests that want machines into those that can share a call.
func (d *desk) groups() [][]string {
	var keys []string
	var groups [][]string
	for _, r := range d.wanting(d.names) {
		key := provisioning.Group(r)
		i := slices.Index(keys, key)
		if d.inOrder {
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

func (d *desk) wanting(names []string) []*state.Request {
	var wanting []*state.Request
	for _, name := range names {
		if r := d.books.Requests[name]; r != nil && r.Wants(d.books.Now) {
			wanting = append(wanting, r)
		}
	}
	return wanting
}

func (d *desk) goalOf(group []string) goal {
	var course provisioning.Course
	return func(p *provisioning.Planner, tried provisioning.Tried) (*state.Launch, state.Wait, error) {
		wanting := d.wanting(group)
		if len(wanting) == 0 {
			return nil, state.Wait{}, nil
		}
		l, why := course.Next(p, d.books, wanting, tried)
		return l, why, nil
	}
}

// park has a group's unfilled requests wait, and returns those that have only now joined the line.
func (d *desk) park(group []string, why state.Wait) (joined []string) {
	if why.Reason == "" {
		return nil
	}
	for _, r := range d.wanting(group) {
		if !r.Queued && why.Until.IsZero() {
			joined = append(joined, r.Name)
		}
		fit := provisioning.Fit(r)
		d.books.Park(r, why, fit)
		if d.blocked == nil {
			d.blocked = map[string]string{}
		}
		d.blocked[fit] = why.Reason
	}
	return joined
}

// endMachines ends the machines of a stopped request. Those of an open launch are ended as it records them.
func (d *desk) endMachines(ctx context.Context, r *state.Request) error {
	var ids []string
	for c, err := range d.run.Store.ClaimsOf(ctx, r) {
		if err != nil {
			return err
		}
		if c.Active() {
			ids = append(ids, c.ID)
		}
	}
	return d.run.UpdateMachines(ctx, ids, func(b *state.Books, m state.Machine) error {
		if m.Claim != nil {
			b.End(m.Claim, r.Stop.Reason, r.Stop.Message)
		}
		return nil
	})
}
