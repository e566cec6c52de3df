// Package watcher holds watches on a cluster, and asks for a cycle when one could have work to do. It decides
// nothing: the sweep asks for a cycle each minute too, so what the watcher misses is only late.
package watcher

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
)

const (
	// messageGap is the least time between two messages. Changes within it share the second.
	messageGap = 500 * time.Millisecond
)

var reconnect = backoff.Policy{Base: time.Second, Cap: 20 * time.Second}

// Watcher watches one cluster.
type Watcher struct {
	Connect func(context.Context) (*kube.Client, error)
	Queues  *queue.Client
	Log     *slog.Logger
	// Holder is the deployment's identity in Karpenter's Lease.
	Holder string
}

// source is one watch.
type source struct {
	resource kube.Resource
	selector kube.Selector
	// start returns the version to watch from, and matters whether an event calls for a cycle.
	start   func(context.Context, *kube.Client) (string, error)
	matters func(watch.Event) bool
}

// Run watches for one period. It outlasts failures, since Lambda would answer an error with a second watcher.
func (w *Watcher) Run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, deployment.WatchLength)
	defer cancel()
	var running sync.WaitGroup
	defer running.Wait()
	follow := func(s source, notify func()) {
		running.Go(func() { w.keepWatching(ctx, string(s.resource), func() error { return w.watch(ctx, s, notify) }) })
	}
	cluster, objects := make(signal, 1), make(signal, 1)
	buffers := &bufferWatch{Watcher: w, running: &running, notify: objects.notify, watched: map[karpenter.Resource]bool{}}
	follow(unboundPods(buffers.exists), cluster.notify)
	follow(nodes(), cluster.notify)
	follow(w.takeover(func() {
		running.Go(func() { w.requeue(ctx, reconcile.Mirror, objects) })
		running.Go(func() { buffers.run(ctx) })
		for _, r := range karpenter.Served {
			running.Go(func() {
				w.keepWatching(ctx, r.Plural, func() error { return w.watchKarpenter(ctx, r, objects.notify) })
			})
		}
	}), func() {})
	w.requeue(ctx, reconcile.Cluster, cluster)
}

// signal holds a token while there is a change to report.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// requeue sends a message after each change, until ctx ends.
func (w *Watcher) requeue(ctx context.Context, subject reconcile.Subject, changed signal) {
	body, _ := json.Marshal(reconcile.Requeue{Subject: subject, Names: []string{reconcile.WholeCluster}}) // strings always encode
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		if _, err := w.Queues.Send(ctx, deployment.PodsQueue, queue.Message{Body: string(body)}); err != nil && ctx.Err() == nil {
			w.Log.WarnContext(ctx, "the message will be sent again", "error", err)
			changed.notify()
		}
		_ = retry.Sleep(ctx, messageGap) // the select notices that ctx has ended
	}
}

func (w *Watcher) keepWatching(ctx context.Context, name string, watch func() error) {
	for failures := 0; ctx.Err() == nil; failures++ {
		began := time.Now()
		err := watch()
		if time.Since(began) > reconnect.Cap {
			failures = 0
		}
		if err != nil && ctx.Err() == nil {
			w.Log.WarnContext(ctx, "the watch will be opened again", "error", err, "advice", kube.Advice(err))
		}
		_ = retry.Sleep(ctx, reconnect.Delay(failures, name)) // the loop notices that ctx has ended
	}
}

// watch returns when the server ends the watch.
func (w *Watcher) watch(ctx context.Context, s source, notify func()) error {
	client, err := w.Connect(ctx)
	if err != nil {
		return err
	}
	version, err := s.start(ctx, client)
	if err != nil {
		return err
	}
	events, err := client.Watch(ctx, s.resource, s.selector, version)
	if err != nil {
		return err
	}
	defer events.Stop()
	notify() // for what changed while nobody watched
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		if event.Type != watch.Bookmark && s.matters(event) {
			notify()
		}
	}
	return nil
}

// unboundPods reports the pods that kube-scheduler refuses. One that is bound costs no cycle, unless it may have taken a buffer's room.
func unboundPods(buffered func() bool) source {
	return source{
		resource: kube.Pods, selector: kube.Unbound,
		start: func(ctx context.Context, c *kube.Client) (string, error) { return c.Version(ctx, kube.Pods) },
		matters: func(event watch.Event) bool {
			if event.Type == watch.Deleted {
				return buffered()
			}
			return kube.IsUnschedulable(event.Object.(*corev1.Pod))
		},
	}
}
