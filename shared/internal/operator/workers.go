// Package operator wires the workflows to AWS, as the Lambda handlers. The mains, the sandbox and the tests all run these.
package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/catalog"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclaim"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/nodeclass/resolve"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/request"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/resync"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
)

// Options may all be left zero.
type Options struct {
	Log    *slog.Logger
	Hasher specdiff.Hasher
	Random io.Reader
	// Metrics receives lines in CloudWatch's embedded metric format.
	Metrics io.Writer
}

// Operator is the memory of one process. Like a Lambda environment, it serves one invocation at a time.
type Operator struct {
	env       reconcile.Env
	cloud     *cloudprovider.Client
	metrics   io.Writer
	nodeclass nodeclass.Controller
	capacity  *request.Controller
	sweep     resync.Worker
}

// New returns cold workers. It makes no call.
func New(cfg aws.Config, d deployment.Deployment, o Options) *Operator {
	if o.Hasher.Sum == nil {
		o.Hasher = specdiff.Current()
	}
	c := cloudprovider.New(cfg, d)
	return &Operator{
		env: reconcile.Env{
			Deployment: d, Store: store.New(withRetries(cfg), d), Queues: queue.New(withRetries(cfg), d), Terminator: c,
			Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), Random: cmp.Or(o.Random, rand.Reader),
		},
		cloud: c, metrics: cmp.Or(o.Metrics, io.Discard),
		nodeclass: nodeclass.Controller{Cloud: c, Resolver: resolve.Resolver{Cloud: c, Deployment: d}, Hasher: o.Hasher},
		capacity:  request.New(c),
		sweep:     resync.Worker{Cloud: c, Hasher: o.Hasher},
	}
}

// NodeClass handles a batch of the nodeclass queue.
func (s *Operator) NodeClass(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return s.serve(ctx, deployment.NodeClassQueue, batch, s.nodeclass.Handle), nil
}

// Capacity handles a batch of the capacity queue.
func (s *Operator) Capacity(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return s.serve(ctx, deployment.CapacityQueue, batch, s.capacity.Handle), nil
}

// Instance handles a batch of the instance queue.
func (s *Operator) Instance(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return s.serve(ctx, deployment.InstanceQueue, batch, func(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
		nodeclaim.Handle(ctx, run, s.cloud, messages)
	}), nil
}

// Sweep runs the sweep once.
func (s *Operator) Sweep(ctx context.Context) error {
	run := s.start(ctx)
	defer run.Finish(ctx)
	return s.sweep.Sweep(ctx, run)
}

// Catalog refreshes the catalog.
func (s *Operator) Catalog(ctx context.Context) error {
	run := s.start(ctx)
	defer run.Finish(ctx)
	return catalog.Refresh(ctx, run, s.cloud)
}

func (s *Operator) serve(ctx context.Context, q deployment.Queue, batch events.SQSEvent, handle func(context.Context, *reconcile.Run, []*inbox.Message)) events.SQSEventResponse {
	run := s.start(ctx)
	response := inbox.Handle(ctx, run, q, batch, func(messages []*inbox.Message) { handle(ctx, run, messages) })
	run.Finish(ctx)
	s.count(deployment.MetricLaunched, run.Launched)
	s.count(deployment.MetricFailures, len(response.BatchItemFailures))
	return response
}

func (s *Operator) start(ctx context.Context) *reconcile.Run {
	env := s.env
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		env.Log = env.Log.With("requestId", invocation.AwsRequestID)
	}
	return env.Start()
}
