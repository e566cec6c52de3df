// Package podsoperator wires the two functions that speak to a cluster. It is apart from package operator so that the others link no Kubernetes client.
package podsoperator

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/mirror"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/noderelease"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/watcher"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
)

// Worker is the memory of one process of the pods function.
type Worker struct {
	op         *operator.Operator
	controller *pods.Controller
	mirror     *mirror.Controller
	connect    func(context.Context) (*kube.Client, error)
}

// NewWorker returns a cold worker. It makes no call. A nil transport is the network.
func NewWorker(cfg aws.Config, d deployment.Deployment, o operator.Options, cluster http.RoundTripper) *Worker {
	op := operator.New(cfg, d, o)
	cloud, launcher := op.EC2()
	connect := connector(cfg, d, cluster)
	objects := &mirror.Controller{Cloud: cloud, Hasher: op.Hasher(), Launcher: launcher, Connect: connect}
	return &Worker{op, pods.New(cloud, launcher, connect), objects, connect}
}

// Handle serves a batch of the pods queue with one cycle, and one run of the mirror.
func (w *Worker) Handle(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	return w.op.Serve(ctx, deployment.PodsQueue, batch, func(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
		if len(inbox.Names(messages, reconcile.NodeRelease)) > 0 {
			run.LogDeferred(ctx, noderelease.Reconcile(ctx, run, w.connect))
		}
		if slices.ContainsFunc(messages, func(m *inbox.Message) bool { return m.Requeue.Subject != reconcile.Mirror }) {
			w.controller.Reconcile(ctx, run, inbox.Names(messages, reconcile.Cluster))
		}
		if namespaces := inbox.Names(messages, reconcile.Mirror); len(namespaces) > 0 {
			run.Flush(ctx) // so that nothing which the cycle has begun waits for the mirror
			w.mirror.Reconcile(ctx, run, slices.Max(namespaces))
		}
	}), nil
}

// NewWatcher returns the watcher function. It makes no call. A nil transport is the network.
func NewWatcher(cfg aws.Config, d deployment.Deployment, o operator.Options, cluster http.RoundTripper) *watcher.Watcher {
	return &watcher.Watcher{
		Connect: connector(cfg, d, cluster), Queues: queue.New(cfg, d), Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), Holder: karpenter.Holder(d),
	}
}

func connector(cfg aws.Config, d deployment.Deployment, cluster http.RoundTripper) func(context.Context) (*kube.Client, error) {
	return func(ctx context.Context) (*kube.Client, error) {
		return kube.Connect(ctx, cfg, d.Cluster, cluster)
	}
}
