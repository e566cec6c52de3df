package request

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// pendingPerTurn is how many waiting requests one invocation tries from a queue. The rest are left to another.
	pendingPerTurn = state.MaxAllocations
	// maxHeadsPerBatch bounds the pools whose queues one invocation serves.
	maxHeadsPerBatch = 20
)

// queueHead is the oldest requests that wait for one pool's headroom.
type queueHead struct {
	pool  string
	names []string
}

// readPending finds the waiting requests that the batch's requeues ask to have tried.
func (b *Batch) readPending(ctx context.Context, messages []*inbox.Message) {
	var cursors []string
	for _, m := range messages {
		if q := m.Requeue; q.Subject == reconcile.PendingRequests && (len(q.Names) == 0 || slices.Contains(q.Names, reconcile.AllPending)) {
			cursors = append(cursors, q.After)
		}
	}
	if len(cursors) > 0 {
		b.session.LogDeferred(ctx, b.beginScan(ctx, slices.Min(cursors))) // the earliest scan covers the others
	}
	for i, pool := range inbox.Names(messages, reconcile.PendingRequests) {
		switch {
		case pool == reconcile.AllPending:
		case i < maxHeadsPerBatch:
			b.session.LogDeferred(ctx, b.readHead(ctx, pool))
		default:
			b.session.Requeue(reconcile.PendingRequests, pool)
		}
	}
}

// readHead reads the head of a pool's queue, and marks the pool uncontended if that is empty. A request that joins the queue meanwhile requeues the pool.
func (b *Batch) readHead(ctx context.Context, pool string) error {
	head := queueHead{pool: pool}
	err := b.session.Update(ctx, state.ScopeOfQueue(pool), func(tx *state.Txn) error {
		entries, err := b.session.Store.WaitingForLimit(ctx, pool, pendingPerTurn)
		head.names = namesOf(entries)
		tx.SetHead(pool, entries)
		b.session.RequeuePodsWaitingFor(tx, pool)
		if len(entries) == 0 {
			b.session.RequeuePoolsWaitingFor(tx, pool)
		}
		return err
	})
	if err == nil {
		b.heads = append(b.heads, head)
	}
	return err
}

func namesOf(entries []*state.PendingEntry) (names []string) {
	for _, e := range entries {
		names = append(names, e.Request)
	}
	return names
}

// pendingScan is one turn of a scan of all pending queues, after something has changed that any request may be waiting for.
type pendingScan struct {
	// last is the cursor of the turn's last entry, or empty if no more follow.
	last string
	// refused holds the refusals that the turn has seen.
	refused map[refusal]bool
}

// refusal is why requests with the same requirements cannot launch.
type refusal struct {
	schedulingKey, reason string
	limits                state.Queues
}

func (b *Batch) beginScan(ctx context.Context, after string) error {
	scan := &pendingScan{refused: map[refusal]bool{}}
	var entries []*state.PendingEntry
	for entry, err := range b.session.Store.PendingEntries(ctx, after) {
		if err != nil {
			return err
		}
		entries = append(entries, entry)
		if len(entries) == pendingPerTurn {
			scan.last = store.PendingCursor(entry)
			break
		}
	}
	b.scan, b.names = scan, append(b.names, namesOf(entries)...)
	return nil
}

// requeueRest hands the rest of the scan to another invocation. It skips each request that reports the
// reason for which an older one with the same requirements has just failed.
func (p *pendingScan) requeueRest(ctx context.Context, run *reconcile.Run) error {
	cursor := p.last
	if cursor == "" {
		return nil
	}
	for entry, err := range run.Store.PendingEntries(ctx, cursor) {
		if err != nil {
			return err
		}
		if !p.refused[refusal{entry.SchedulingKey, entry.Reason, entry.Limits}] {
			run.RequeuePendingAfter(cursor)
			break
		}
		cursor = store.PendingCursor(entry)
	}
	return nil
}
