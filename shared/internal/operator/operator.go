// Package operator wires the controllers to AWS, and says which each Lambda function runs.
// The mains, the sandbox and the tests all run these.
package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/aws/cloudprovider"
	"github.com/fleetwright/fleetwright/shared/internal/aws/eventbus"
	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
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
	env      reconcile.Env
	cloud    *cloudprovider.Client
	hasher   specdiff.Hasher
	launcher *launch.Launcher
	metrics  metrics.Writer
}

// New returns cold workers. It makes no call.
func New(cfg aws.Config, d deployment.Deployment, o Options) *Operator {
	if o.Hasher.Sum == nil {
		o.Hasher = specdiff.Current()
	}
	random := cmp.Or(o.Random, rand.Reader)
	persistent := retry.Persistent(cfg, uuid.Must(uuid.NewRandomFromReader(random)).String())
	c := cloudprovider.New(cfg, d)
	return &Operator{
		env: reconcile.Env{
			Deployment: d, Store: store.New(persistent, d), Queues: queue.New(persistent, d),
			Events: eventbus.New(persistent, d), Terminator: c,
			Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), Random: random,
		},
		cloud: c, metrics: metrics.Writer{Out: o.Metrics, Deployment: d.Name},
		hasher: o.Hasher, launcher: launch.New(c),
	}
}

// EC2 returns what the process calls EC2 with.
func (op *Operator) EC2() (*cloudprovider.Client, *launch.Launcher) { return op.cloud, op.launcher }

// Hasher returns what the process hashes specs with.
func (op *Operator) Hasher() specdiff.Hasher { return op.hasher }

// Serve opens a batch of a queue, has it handled, and does what follows from that.
func (op *Operator) Serve(ctx context.Context, q deployment.Queue, batch events.SQSEvent, handle func(context.Context, *reconcile.Run, []*inbox.Message)) events.SQSEventResponse {
	run := op.start(ctx)
	var queueDelay time.Duration
	response := inbox.Handle(ctx, run, q, batch, func(messages []*inbox.Message) {
		queueDelay = inbox.LongestDelay(messages)
		handle(ctx, run, messages)
	})
	run.Flush(ctx)
	op.metrics.Emit(
		metrics.Count(deployment.MetricLaunched, run.Stats.Launched), metrics.Count(deployment.MetricFailures, len(response.BatchItemFailures)),
		metrics.Count(deployment.MetricConflicts, int(run.Stats.Conflicts.Load())),
		metrics.Seconds(deployment.MetricQueueDelay, queueDelay), metrics.Seconds(deployment.MetricTimeToLaunch, run.Stats.TimesToLaunch...),
		metrics.Seconds(deployment.MetricTimeToNode, run.Stats.TimesToNode...),
	)
	return response
}

func (op *Operator) start(ctx context.Context) *reconcile.Run {
	run := op.env.Start()
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		run.Log = run.Log.With("requestId", invocation.AwsRequestID)
	}
	return run
}
