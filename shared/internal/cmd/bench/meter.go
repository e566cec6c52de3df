package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
)

// activity is something that a deployment does again and again.
type activity struct {
	name string
	// times is how often it is paid for, and sample how many times one call of do performs it.
	times, sample float64
	// durations are assumed, by function: the sandbox cannot say how long AWS takes to answer.
	durations map[string]time.Duration
	do        func(*rig, context.Context) error
}

// meter counts what one performance of an activity uses.
func (r *rig) meter(ctx context.Context, a activity) (measure.Usage, error) {
	clear(r.invocations)
	r.proxy.take()
	r.logged.Store(0)
	r.ownReads = 0
	table, events := r.Cloud.DynamoDB.Usage(), r.eventsSent()
	if err := a.do(r, ctx); err != nil {
		return measure.Usage{}, fmt.Errorf("%s: %w", a.name, err)
	}
	for function := range r.lambdas {
		r.stop(function) // or the last of its log could still be in the pipe
	}
	after := r.Cloud.DynamoDB.Usage()
	u := measure.Usage{
		Reads: after.ReadUnits - table.ReadUnits - r.ownReads, Writes: after.WriteUnits - table.WriteUnits,
		Events: r.eventsSent() - events, LogBytes: float64(r.logged.Load()),
	}
	for function, count := range r.invocations {
		f, n := sandbox.Function(function), float64(count)
		if a.durations[function] == 0 {
			return u, fmt.Errorf("%s invokes %s, for which no duration is assumed", a.name, function)
		}
		u.Invocations, u.LogBytes = u.Invocations+n, u.LogBytes+n*measure.LambdaLogBytes
		u.GBSeconds += n * a.durations[function].Seconds() * float64(f.MemoryMB) / 1024
		if f.Queue != "" {
			u.SQS += 3 * n // each message comes alone: sent, received and deleted
		}
	}
	return measure.Usage{}.Plus(u, 1/a.sample), nil
}

func (r *rig) eventsSent() (n float64) {
	for _, e := range r.Cloud.Events.Record() {
		if e.Source == api.EventSource {
			n++
		}
	}
	return n
}

func (r *rig) sweep(ctx context.Context) error { return r.tick(ctx, "sweep") }

// refresh includes the scan of the pending queues that a new catalog calls for.
func (r *rig) refresh(ctx context.Context) error {
	if err := r.tick(ctx, "catalog"); err != nil {
		return err
	}
	return r.settle(ctx, 1, running(0))
}

// resolve sends the requeue that the sweep sends every five minutes.
func (r *rig) resolve(ctx context.Context) error {
	requeue, err := json.Marshal(reconcile.Requeue{Subject: reconcile.Classes, Names: []string{"default"}})
	if err != nil {
		return err
	}
	r.send(deployment.NodeClassQueue, string(requeue))
	return r.settle(ctx, 1, running(0))
}

// outdateCatalog spoils one type's stored spot prices. The sandbox's never move, while
// EC2's do within every hour, and then a refresh writes the whole catalog again.
func (r *rig) outdateCatalog(ctx context.Context) error {
	snapshot, err := r.table.Snapshot(ctx)
	if err != nil {
		return err
	}
	chunks, err := store.Collect(r.table.CatalogChunks(ctx, snapshot.Catalog().ID))
	if err != nil {
		return err
	}
	last := chunks[len(chunks)-1] // the first has the rates
	last.Types[0].Spot = map[string]int64{"nowhere": 1}
	return r.table.Commit(ctx, state.Change{Puts: []state.Record{last}}, time.Now())
}

const sampledLaunches = 50

// lives launches machines, and deletes them once they run. No two share a batch, which is the most expensive way.
func (r *rig) lives(ctx context.Context) error {
	for i := range sampledLaunches {
		r.send(deployment.CapacityQueue, request(fmt.Sprint("job-", i), 1))
	}
	if err := r.settle(ctx, 1, running(sampledLaunches)); err != nil {
		return err
	}
	for i := range sampledLaunches {
		r.send(deployment.CapacityQueue, deletion(fmt.Sprint("job-", i)))
	}
	return r.settle(ctx, 1, running(0))
}
