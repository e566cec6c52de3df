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

func (ctl *Controller) newBatch(run *reconcile.Run, names []string) *batch {
	return &batch{Session: reconcile.Session{Run: run, Requests: names}, launcher: ctl.Launcher}
}

// recheck is when a request that has just joined the pending queue is tried again. Room
// may have been freed just before it joined, when there was nobody to requeue.
const recheck = 2 * time.Second

// reconcile applies the operations and brings each request as far as it can go. Without an error, the operations are stored.
func (b *batch) reconcile(ctx context.Context) error {
	err := b.Do(ctx, func() error { return b.reconcileOnce(ctx) })
	if err != nil {
		// The requests can be stored without their launches, which makes them due.
		b.LogDeferred(ctx, err)
		if err = b.Do(ctx, func() error { return b.storeOnly(ctx) }); err != nil {
			return err
		}
	}
	for _, name := range b.Requests {
		if r := b.Txn.Requests[name]; r != nil && r.Termination != nil && r.Active > 0 {
			b.LogDeferred(ctx, b.drainClaims(ctx, r))
		}
	}
	return nil
}

func (b *batch) applyOps() {
	for _, o := range b.ops {
		o.apply(b.Run, b.Txn)
	}
	for _, name := range b.Requests {
		if r := b.Txn.Requests[name]; r != nil {
			b.Txn.ApplyRequestTimeouts(r)
		}
	}
}

func (b *batch) storeOnly(ctx context.Context) error {
	b.applyOps()
	return b.Commit(ctx, b.Txn)
}

// reconcileOnce leaves new requests unwritten until a launch's Intent or its own end, which saves a round trip.
func (b *batch) reconcileOnce(ctx context.Context) error {
	b.applyOps()
	var joined []string
	for _, group := range b.groups() {
		why, err := b.launcher.Provision(ctx, &b.Session, b.nextLaunchFor(group))
		if err != nil {
			return err
		}
		joined = append(joined, b.markUnschedulable(group, why)...)
	}
	if err := b.Commit(ctx, b.Txn); err != nil {
		return err
	}
	for _, name := range joined {
		b.RequeueAt(reconcile.Requests, name, time.Now().Add(recheck))
	}
	return nil
}

// groups divides the requests that want machines into those that can share a call.
func (b *batch) groups() [][]string {
	var keys []string
	var groups [][]string
	for _, r := range b.needingLaunch(b.Requests) {
		key := provisioning.BatchKey(r)
		i := slices.Index(keys, key)
		if b.fifo {
			i = len(keys) - 1
		}
		if i < 0 || keys[i] != key {
			i, keys, groups = len(keys), append(keys, key), append(groups, nil)
		}
		groups[i] = append(groups[i], r.Name)
	}
	return groups
}

func (b *batch) needingLaunch(names []string) []*state.Request {
	var wanting []*state.Request
	for _, name := range names {
		if r := b.Txn.Requests[name]; r != nil && r.NeedsLaunch(b.Txn.Now) {
			wanting = append(wanting, r)
		}
	}
	return wanting
}

func (b *batch) nextLaunchFor(group []string) launch.NextFunc {
	var sequence provisioning.LaunchSequence
	return func(p *provisioning.Planner, history provisioning.History) (*state.Launch, state.Reason, error) {
		wanting := b.needingLaunch(group)
		if len(wanting) == 0 {
			return nil, state.Reason{}, nil
		}
		l, why := sequence.Next(p, b.Txn, wanting, history)
		return l, why, nil
	}
}

// markUnschedulable has a group's unfilled requests wait, and returns those that have only now joined the pending queue.
func (b *batch) markUnschedulable(group []string, why state.Reason) (joined []string) {
	if why.Code == "" {
		return nil
	}
	for _, r := range b.needingLaunch(group) {
		if !r.Queued && why.RetryAt.IsZero() {
			joined = append(joined, r.Name)
		}
		key := provisioning.SchedulingKey(r)
		b.Txn.MarkUnschedulable(r, why, key)
		if b.blocked == nil {
			b.blocked = map[string]string{}
		}
		b.blocked[key] = why.Code
	}
	return joined
}

// drainClaims ends the machines of a stopped request. Those of an open launch are ended as it records them.
func (b *batch) drainClaims(ctx context.Context, r *state.Request) error {
	var ids []string
	for c, err := range b.Store.ClaimsOf(ctx, r) {
		if err != nil {
			return err
		}
		if c.Active() {
			ids = append(ids, c.ID)
		}
	}
	return b.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.Drain(m.Claim, r.Termination.Reason, r.Termination.Message)
		}
		return nil
	})
}
