package watcher

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// takeover calls begin once a takeover has marked the cluster. It asks for no cycle.
func (w *Watcher) takeover(begin func()) source {
	const system = "metadata.name=" + metav1.NamespaceSystem
	begin = sync.OnceFunc(begin)
	read := func(o runtime.Object) {
		if o.(*corev1.Namespace).Annotations[karpenter.AnnotationWatch] == w.Holder {
			begin()
		}
	}
	return source{
		resource: kube.Namespaces, selector: system,
		start: func(ctx context.Context, c *kube.Client) (string, error) {
			return c.List(ctx, kube.Namespaces, system, read)
		},
		matters: func(event watch.Event) bool {
			read(event.Object)
			return false
		},
	}
}

// watchKarpenter reports the changes of one of Karpenter's resources, but not those of a live NodeClaim, which are our own.
func (w *Watcher) watchKarpenter(ctx context.Context, r karpenter.Resource, notify func()) error {
	client, err := w.Connect(ctx)
	if err != nil {
		return err
	}
	err = client.WatchMetadata(ctx, r.Path(), notify, func(change watch.EventType, o *metav1.ObjectMeta) {
		if r != karpenter.NodeClaims || change != watch.Modified || o.DeletionTimestamp != nil {
			notify()
		}
	})
	if apierrors.IsNotFound(err) { // its CRD is optional, and the next invocation tries again
		<-ctx.Done()
	}
	return err
}
