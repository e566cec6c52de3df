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

const (
	// recheck is when a request that has just joined a pending queue is tried again. What
	// it waits for may have come just before it joined, when there was nobody to requeue.
	recheck = 2 * time.Second
	// maxSharedBytes bounds the requests that share a launch. One transaction must hold them all, with their events.
	maxSharedBytes = 256 << 10
)

// demand is requests that can share a call. It implements launch.Demand.
type demand struct {
	batch *Batch
	names []string
	// key is their provisioning.BatchKey, and bytes their size.
	key   string
	bytes int
	// ahead names the requests before them in the pending queue of sequence.HeadOf, if they were taken from one.
	ahead    []string
	pool     string
	sequence provisioning.LaunchSequence
}

// Demands returns what the batch's requests need launched: first those at the head of a pool's queue, then the rest, oldest first.
func (b *Batch) Demands(ctx context.Context) (demands []launch.Demand) {
	others := b.names
	for _, head := range b.heads {
		for _, d := range b.group(b.requests(ctx, head.names)) {
			d.sequence.HeadOf = head.pool
			d.ahead = head.names[:slices.Index(head.names, d.names[0])]
			demands = append(demands, d)
		}
		others = slices.DeleteFunc(slices.Clone(others), func(name string) bool { return slices.Contains(head.names, name) })
	}
	for _, d := range b.group(b.requests(ctx, others)) {
		demands = append(demands, d)
	}
	return demands
}

// group puts requests that would make the same call into one demand. One that
// has been waiting joins only its neighbour's, or it would pass those in between.
func (b *Batch) group(requests []*state.Request) (demands []*demand) {
	for _, r := range requests {
		if !r.NeedsLaunch(time.Now()) {
			if r.Queued {
				demands = append(demands, &demand{}) // keeps its neighbours apart
			}
			continue
		}
		key, bytes := provisioning.BatchKey(r), state.SizeOf(r)
		candidates := demands
		if r.Queued {
			candidates = demands[max(len(demands)-1, 0):]
		}
		i := slices.IndexFunc(candidates, func(d *demand) bool {
			return d.key == key && len(d.names) < state.MaxAllocations && d.bytes+bytes <= maxSharedBytes
		})
		if i < 0 {
			demands = append(demands, &demand{batch: b, names: []string{r.Name}, key: key, bytes: bytes, pool: r.Spec.NodePool})
		} else {
			candidates[i].names = append(candidates[i].names, r.Name)
			candidates[i].bytes += bytes
		}
	}
	return slices.DeleteFunc(demands, func(d *demand) bool { return len(d.names) == 0 })
}

func (d *demand) Scope() state.Scope {
	return state.Scope{Requests: slices.Concat(d.ahead, d.names), Pools: []string{d.pool}, AnyPool: d.pool == ""}
}

func (d *demand) Next(_ context.Context, turn launch.Turn) (*state.Launch, state.Reason, error) {
	tx := turn.Txn
	stillAhead := slices.ContainsFunc(d.ahead, func(name string) bool {
		return tx.Requests[name] != nil && tx.Requests[name].WaitsForLimit(d.sequence.HeadOf)
	})
	requests := d.unplanned(tx, turn.Calls)
	if stillAhead || len(requests) == 0 {
		return nil, state.Reason{}, nil
	}
	adoptions := d.sequence.Adoptions(turn.Planner, tx, requests)
	for _, a := range adoptions {
		tx.Adopt(a.Claim, a.By)
	}
	requests = d.unplanned(tx, turn.Calls)
	if len(requests) == 0 || len(adoptions) == provisioning.MaxStandbyChanges {
		return nil, state.Reason{}, nil // a request that could adopt more stays due
	}
	l, why := d.sequence.Next(turn.Planner, tx, requests, turn.History)
	return l, why, nil
}

func (d *demand) unplanned(tx *state.Txn, calls []string) (requests []*state.Request) {
	for _, name := range d.names {
		if r := tx.Requests[name]; r != nil && r.CanOverlap(calls, tx.Now) {
			requests = append(requests, r)
		}
	}
	return requests
}

func (d *demand) Opened(l *state.Launch) { d.sequence.Opened(l) }

func (d *demand) Finish(tx *state.Txn, why state.Reason) {
	if why.Code == "" {
		return
	}
	for _, r := range d.unplanned(tx, nil) {
		key := provisioning.SchedulingKey(r)
		if !r.Queued && why.Limits.IsZero() && why.Retries == 0 && why.RetryAt.IsZero() {
			d.batch.joined = append(d.batch.joined, r.Name)
		}
		tx.MarkUnschedulable(r, why, key)
		if scan := d.batch.scan; scan != nil {
			scan.refused[refusal{key, why.Code, why.Limits}] = true
		}
	}
}

func (d *demand) Postpone() {
	run := d.batch.session
	if d.sequence.HeadOf != "" {
		run.RequeueWithBackoff(reconcile.PendingRequests, d.sequence.HeadOf)
		return
	}
	for _, name := range d.names {
		run.RequeueWithBackoff(reconcile.Requests, name)
	}
}
