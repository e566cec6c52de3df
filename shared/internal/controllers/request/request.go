// Package request accepts capacity requests, says what they need launched, and ends their machines.
package request

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// requestsPerCommit leaves room in a transaction for each request's pending entry.
	requestsPerCommit = 25
	// A batch that is no larger than this is stored with its first launch, which saves a round trip.
	maxStagedRequests = 10
	maxStagedBytes    = 64 << 10
	// smallDrain is the most machines of one request that are drained before the batch's launches. More wait until after.
	smallDrain = 100
)

// Batch reconciles the requests that one batch of the capacity queue names.
type Batch struct {
	session *reconcile.Session
	ops     []requestOp
	// heads holds the requests at the head of each pool's pending queue. scan is a turn over all the queues, if one was asked for.
	heads []queueHead
	scan  *pendingScan
	// names lists the other requests: those of the messages, of the requeues and of the scan.
	names []string
	// largeDrains lists the stopped requests whose machines are drained at the end.
	largeDrains []string
	// joined lists the requests that have joined a pending queue, and are to be rechecked.
	joined []string
}

// Accept stores a batch's requests and their Deletes, applies deadlines and leases, and drains the machines of
// requests that have stopped. The caller provisions the batch's Demands, and then calls Finish.
func Accept(ctx context.Context, session *reconcile.Session, messages []*inbox.Message) *Batch {
	b := &Batch{session: session, ops: opsOf(messages)}
	for _, o := range b.ops {
		b.names = append(b.names, o.name)
	}
	b.names = append(b.names, inbox.Names(messages, reconcile.Requests)...)
	b.readPending(ctx, messages)
	b.names = slices.Compact(slices.Sorted(slices.Values(b.names)))
	if len(b.names) == 0 {
		return b
	}
	tx, err := session.Read(ctx, b.scope())
	if err != nil {
		session.LogDeferred(ctx, err)
		fail(b.ops, err)
		b.names = nil
		return b
	}
	admit(tx, b.ops)
	b.store(ctx)
	b.drainStopped(ctx)
	return b
}

// scope also names what the new requests' launches will read.
func (b *Batch) scope() state.Scope {
	scope := state.Scope{Requests: b.names}
	for _, o := range b.ops {
		if o.request != nil {
			scope.Launching = true
			scope.Pools = append(scope.Pools, o.request.Spec.NodePool)
			scope.AnyPool = scope.AnyPool || o.request.Spec.NodePool == ""
		}
	}
	return scope
}

func (b *Batch) store(ctx context.Context) {
	bytes := 0
	for _, o := range b.ops {
		bytes += state.SizeOf(o.request)
	}
	if len(b.names) <= maxStagedRequests && len(b.names) == len(b.ops) && bytes <= maxStagedBytes && !slices.ContainsFunc(b.ops, requestOp.isDelete) {
		b.session.Stage(b.scope(), func(tx *state.Txn) { b.apply(tx, b.names) })
		return
	}
	_ = reconcile.InChunks(b.names, requestsPerCommit, func(names []string) error { // it returns only what is handled here
		err := b.session.Update(ctx, state.Scope{Requests: names}, func(tx *state.Txn) error {
			b.apply(tx, names)
			return nil
		})
		if errors.Is(err, store.ErrTooLarge) && len(names) > 1 {
			return err
		}
		b.session.LogDeferred(ctx, err)
		fail(opsFor(b.ops, names), err) // the other chunks go on
		return nil
	})
}

func (b *Batch) apply(tx *state.Txn, names []string) {
	for _, o := range opsFor(b.ops, names) {
		o.apply(b.session.Run, tx)
	}
	for _, name := range names {
		if r := tx.Requests[name]; r != nil {
			tx.ApplyRequestTimeouts(r)
		}
	}
}

// requests returns those of the named requests that exist, oldest first.
func (b *Batch) requests(ctx context.Context, names []string) (requests []*state.Request) {
	if len(names) == 0 {
		return nil
	}
	tx, err := b.session.Read(ctx, state.Scope{Requests: names})
	if err != nil {
		b.session.LogDeferred(ctx, err)
		return nil
	}
	for _, name := range names {
		if r := tx.Requests[name]; r != nil {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(x, y *state.Request) int {
		return cmp.Or(x.Created.Compare(y.Created), cmp.Compare(x.Name, y.Name))
	})
	return requests
}

// Abandoned lists the open launches of requests that came again. Their worker has probably died.
func (b *Batch) Abandoned(ctx context.Context) (launches []string) {
	for _, r := range b.requests(ctx, b.names) {
		if r.Launching() && slices.ContainsFunc(b.ops, func(o requestOp) bool { return o.name == r.Name && o.message.Live() }) {
			launches = append(launches, r.Launches()...)
		}
	}
	return launches
}

// Finish stores the requests that no launch has stored, and does the work that was left until after the launches.
func (b *Batch) Finish(ctx context.Context) {
	fail(b.ops, b.session.CommitStaged(ctx))
	for _, name := range b.joined {
		b.session.RequeueAt(reconcile.Requests, name, time.Now().Add(recheck))
	}
	for _, name := range b.largeDrains {
		b.session.LogDeferred(ctx, b.drain(ctx, name))
	}
	if b.scan != nil {
		b.session.LogDeferred(ctx, b.scan.requeueRest(ctx, b.session.Run))
	}
}
