package watcher

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// bufferWatch reports changes of the CapacityBuffers, and of the objects that they take their pods from.
// It watches a kind of those only once a buffer names one.
type bufferWatch struct {
	*Watcher
	running *sync.WaitGroup
	notify  func()

	mu sync.Mutex
	// generations holds the last that was seen of each source that a buffer names.
	generations map[karpenter.Source]int64
	watched     map[karpenter.Resource]bool
}

// exists reports whether the cluster has a buffer. Each pod that is bound may then have taken its room.
func (b *bufferWatch) exists() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.generations) > 0
}

func (b *bufferWatch) run(ctx context.Context) {
	changed := make(signal, 1)
	b.running.Go(func() {
		b.keepWatching(ctx, karpenter.CapacityBuffers.Plural, func() error { return b.watchKarpenter(ctx, karpenter.CapacityBuffers, changed.notify) })
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		if err := b.findSources(ctx); err != nil && ctx.Err() == nil {
			b.Log.WarnContext(ctx, "the buffers' sources are not watched", "error", err)
		}
		b.notify()
		_ = retry.Sleep(ctx, messageGap) // the select notices that ctx has ended
	}
}

func (b *bufferWatch) findSources(ctx context.Context) error {
	client, err := b.Connect(ctx)
	if err != nil {
		return err
	}
	buffers, err := kube.ListAll[karpenter.CapacityBuffer](ctx, client, karpenter.CapacityBuffers.Path())
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.generations
	b.generations = map[karpenter.Source]int64{}
	for _, o := range buffers {
		source := o.Source()
		if source == (karpenter.Source{}) {
			continue
		}
		b.generations[source] = before[source]
		if r := source.Resource; !b.watched[r] {
			b.watched[r] = true
			b.running.Go(func() { b.keepWatching(ctx, r.Plural, func() error { return b.watchSources(ctx, r) }) })
		}
	}
	return nil
}

// watchSources leaves out changes of status, of which a Deployment has one for each pod.
func (b *bufferWatch) watchSources(ctx context.Context, r karpenter.Resource) error {
	client, err := b.Connect(ctx)
	if err != nil {
		return err
	}
	return client.WatchMetadata(ctx, r.Path(), b.notify, func(change watch.EventType, o *metav1.ObjectMeta) {
		b.mu.Lock()
		defer b.mu.Unlock()
		source := karpenter.Source{Resource: r, Namespace: o.Namespace, Name: o.Name}
		if seen, named := b.generations[source]; named && (change != watch.Modified || o.Generation != seen) {
			b.generations[source] = o.Generation
			b.notify()
		}
	})
}
