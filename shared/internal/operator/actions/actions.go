// Package actions wires the two functions that GitHub Actions adds. It is apart from package
// operator, so that those do not link go-github and these do not link the EC2 SDK.
package actions

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/runner"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/webhook"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
)

// Options may all be left zero.
type Options struct {
	Log    *slog.Logger
	Random io.Reader
	// Metrics receives lines in CloudWatch's embedded metric format.
	Metrics io.Writer
	// Transport reaches GitHub. Nil is the network.
	Transport http.RoundTripper
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Log, slog.New(slog.DiscardHandler)) }

// NewWebhook returns a cold webhook function. It makes no call.
func NewWebhook(cfg aws.Config, d deployment.Deployment, o Options) *webhook.Controller {
	return &webhook.Controller{Secret: parameters.New(cfg).Cache(d.GitHubParameters().WebhookSecret), Queues: queue.New(cfg, d), Log: o.log()}
}

// Worker is the memory of one process of the github function. It serves one invocation at a time.
type Worker struct {
	env        reconcile.Env
	controller runner.Controller
}

// NewWorker returns a cold worker. It makes no call.
func NewWorker(cfg aws.Config, d deployment.Deployment, o Options) *Worker {
	random := cmp.Or(o.Random, rand.Reader)
	cfg = retry.Persistent(cfg, uuid.Must(uuid.NewRandomFromReader(random)).String())
	return &Worker{
		env: reconcile.Env{Deployment: d, Store: store.New(cfg, d), Queues: queue.New(cfg, d), Log: o.log(), Random: random},
		controller: runner.Controller{
			Credentials: parameters.New(cfg).Cache(d.GitHubParameters().App), Transport: o.Transport,
			Metrics: metrics.Writer{Out: o.Metrics, Deployment: d.Name},
		},
	}
}

// Invoke handles a batch of the github queue. An event with no Records at all is the schedule's.
func (w *Worker) Invoke(ctx context.Context, event events.SQSEvent) (events.SQSEventResponse, error) {
	run := w.env.Start()
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		run.Log = run.Log.With("requestId", invocation.AwsRequestID)
	}
	if event.Records == nil {
		return events.SQSEventResponse{}, w.controller.Sweep(ctx, run)
	}
	return w.controller.Handle(ctx, run, event), nil
}
