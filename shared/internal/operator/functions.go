package operator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/apply"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/billing"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/garbagecollection"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/gauges"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/health"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclaim"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodepool"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/prices"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/quota"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/request"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/resync"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/standby"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/staticpool"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/zonalshift"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// NodeClass handles a batch of the nodeclass queue. A message is done once its manifests
// are stored: what follows from them stays due until it succeeds.
func (op *Operator) NodeClass(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return op.Serve(ctx, deployment.NodeClassQueue, batch, op.handleNodeClass), nil
}

func (op *Operator) handleNodeClass(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	names := map[api.Kind][]string{
		api.KindNodeClass:   inbox.Names(messages, reconcile.Classes),
		api.KindNodePool:    inbox.Names(messages, reconcile.Pools),
		api.KindQuota:       inbox.Names(messages, reconcile.Quotas),
		api.KindNodeOverlay: inbox.Names(messages, reconcile.Overlays),
	}
	if run.Deployment.Pods {
		for _, namespace := range inbox.Names(messages, reconcile.Takeover) {
			run.Requeue(reconcile.Mirror, namespace)
		}
	}
	add := func(kind api.Kind, name string) {
		if !slices.Contains(names[kind], name) {
			names[kind] = append(names[kind], name)
		}
	}
	for _, m := range messages {
		for _, ref := range apply.Message(ctx, run, m, op.hasher) {
			add(ref.Kind, ref.Name)
		}
	}
	quota.Reconcile(ctx, run, names[api.KindQuota]) // before any pool turns ready
	nodeclaim.HandleSignalsAndDeletes(ctx, run, messages, nodeclaim.AnyMachine)
	run.Flush(ctx)
	standby.TagAdopted(ctx, run, op.cloud, inbox.Names(messages, reconcile.AdoptedTags))

	resolver := resolve.Resolver{Cloud: op.cloud, Deployment: run.Deployment, Planner: run.Planner}
	classes := nodeclass.Controller{Cloud: op.cloud, Resolver: resolver, Hasher: op.hasher}
	run.ReconcileEach(ctx, reconcile.Classes, names[api.KindNodeClass], func(name string) error { return classes.Reconcile(ctx, run, name) })
	if len(names[api.KindNodeClass]) > 0 {
		outdated, err := nodepool.Outdated(ctx, run, names[api.KindNodeClass])
		run.LogDeferred(ctx, err)
		for _, name := range outdated {
			add(api.KindNodePool, name)
		}
	}
	pools := nodepool.Controller{Cloud: op.cloud, Hasher: op.hasher}
	run.ReconcileEach(ctx, reconcile.Pools, names[api.KindNodePool], func(name string) error { return pools.Reconcile(ctx, run, name) })
	if len(names[api.KindPricing])+len(names[api.KindNodeOverlay]) > 0 { // the sweep follows the edits of pools and classes
		run.LogDeferred(ctx, prices.Reconcile(ctx, run))
	}
}

// Capacity handles a batch of the capacity queue. A requeue is never delivered again: what it names stays due.
func (op *Operator) Capacity(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return op.Serve(ctx, deployment.CapacityQueue, batch, op.handleCapacity), nil
}

// handleCapacity ends machines before it launches any, since a launch can take most of the invocation.
func (op *Operator) handleCapacity(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	nodeclaim.RejectPoolMachines(ctx, run, messages)
	session := run.NewSession()
	requests := request.Accept(ctx, session, messages) // before the Signals, since it may reject their messages
	nodeclaim.HandleSignalsAndDeletes(ctx, run, messages, nodeclaim.RequestMachines)
	demands := staticpool.Reconcile(ctx, session, inbox.Names(messages, reconcile.StaticPools))
	refills := standby.Reconcile(ctx, run, inbox.Names(messages, reconcile.Standbys))
	run.Terminate(ctx)

	open := launch.Open(ctx, run, inbox.Names(messages, reconcile.Launches), requests.Abandoned(ctx))
	op.launcher.Provision(ctx, session, open, slices.Concat(demands, requests.Demands(ctx), refills))
	requests.Finish(ctx)
}

// Instance handles a batch of the instance queue.
func (op *Operator) Instance(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return op.Serve(ctx, deployment.InstanceQueue, batch, func(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
		nodeclaim.Handle(ctx, run, op.cloud, messages)
	}), nil
}

// Sweep resyncs, reads zonal shifts and EC2's status checks, collects garbage and totals cost if that is due, and writes the heartbeat.
func (op *Operator) Sweep(ctx context.Context) error {
	run := op.start(ctx)
	defer run.Flush(ctx)
	tx, err := run.Store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return err
	}
	longestWait, err := resync.Run(ctx, run, tx, op.hasher)
	levels, unread := gauges.Read(ctx, run.Store, tx.Snapshot)
	op.metrics.Emit(append(levels, metrics.Seconds(deployment.MetricOldestPending, longestWait))...)
	err = errors.Join(err, unread, zonalshift.Reconcile(ctx, run, op.cloud, tx))
	if prices.IsDue(tx.Snapshot) {
		err = errors.Join(err, prices.Reconcile(ctx, run))
	}

	err = errors.Join(err, health.Reconcile(ctx, run, op.cloud, tx))

	heartbeat := tx.Heartbeat()
	heartbeat.Swept = tx.Now
	collector := garbagecollection.Controller{Cloud: op.cloud}
	err = errors.Join(err, collector.Collect(ctx, run, heartbeat, tx.Takeover()))
	err = errors.Join(err, billing.Fold(ctx, run, heartbeat))
	heartbeat.Sweeps.Observe(time.Since(heartbeat.Swept), err)
	tx.Put(heartbeat)
	tx.RepairDirectory()
	// A conflict means that another worker wrote first. The next sweep does it all again.
	if writeErr := run.Commit(ctx, tx); !errors.Is(writeErr, store.ErrConflict) {
		err = errors.Join(err, writeErr)
	}
	return err
}

// Catalog refreshes the catalog.
func (op *Operator) Catalog(ctx context.Context) error {
	run := op.start(ctx)
	defer run.Flush(ctx)
	return catalog.Refresh(ctx, run, op.cloud)
}
