package watcher

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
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

// watchKarpenter reports the edits of one of Karpenter's resources.
func (w *Watcher) watchKarpenter(ctx context.Context, r karpenter.Resource, notify func()) error {
	client, err := w.Connect(ctx)
	if err != nil {
		return err
	}
	seen := edits{}
	err = client.WatchMetadata(ctx, r.Path(), notify, func(change watch.EventType, o *metav1.ObjectMeta) {
		if seen.isEdit(r, change, o) {
			notify()
		}
	})
	if apierrors.IsNotFound(err) { // its CRD is optional, and the next invocation tries again
		<-ctx.Done()
	}
	return err
}

// edits holds a hash of the metadata of each object that has changed while it was watched.
type edits map[types.UID]uint64

// isEdit is false for the mirror's own writes: of an object's status, and of a machine's NodeClaim until somebody deletes that.
func (seen edits) isEdit(r karpenter.Resource, change watch.EventType, o *metav1.ObjectMeta) bool {
	if change == watch.Deleted {
		delete(seen, o.UID)
		return true
	}
	if r == karpenter.NodeClaims && o.DeletionTimestamp == nil {
		return change == watch.Added && (&karpenter.NodeClaim{ObjectMeta: *o}).InstanceID() == ""
	}
	hash := fnv.New64a()
	fmt.Fprintln(hash, o.Generation, o.DeletionTimestamp != nil, o.Labels, o.Annotations, o.Finalizers)
	before := seen[o.UID]
	seen[o.UID] = hash.Sum64()
	return seen[o.UID] != before
}
