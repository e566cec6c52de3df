package kubelet

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

const (
	stepEvery  = 50 * time.Millisecond
	retryAfter = time.Second
	// A real kubelet's.
	renewEvery   = 10 * time.Second
	leaseSeconds = 40

	leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// Run plays the kubelets against a real API server until ctx ends. It reports each failure, and tries again.
func (f *Fleet) Run(ctx context.Context, report func(error)) {
	var loops sync.WaitGroup
	repeat := func(every time.Duration, do func(context.Context) error) {
		for ctx.Err() == nil {
			pause := every
			if err := do(ctx); err != nil && ctx.Err() == nil {
				report(err)
				pause = retryAfter
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
	loops.Go(func() { repeat(stepEvery, f.Step) })
	loops.Go(func() { repeat(stepEvery, f.followPods) })
	loops.Go(func() { repeat(renewEvery, f.renewLeases) })
	loops.Wait()
}

// followPods lists the bound pods, and observes their changes until the watch ends.
func (f *Fleet) followPods(ctx context.Context) error {
	unlock := f.lock()
	f.takeObservations()
	missing := map[types.UID]*corev1.Pod{}
	for uid, p := range f.pods {
		missing[uid] = p.Pod
	}
	unlock()
	version, err := f.client.List(ctx, kube.Pods, kube.Bound, func(o runtime.Object) {
		delete(missing, o.(*corev1.Pod).UID)
		f.Observe(o.(*corev1.Pod), false)
	})
	if err != nil {
		return err
	}
	for p := range maps.Values(missing) {
		f.Observe(p, true)
	}
	w, err := f.client.Watch(ctx, kube.Pods, kube.Bound, version)
	if err != nil {
		return err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		f.Observe(event.Object.(*corev1.Pod), event.Type == watch.Deleted)
	}
	return nil
}

// renewLeases keeps the node lifecycle controller from marking the Nodes unreachable.
func (f *Fleet) renewLeases(ctx context.Context) (err error) {
	for name, uid := range f.beating.Range {
		node := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: name.(string), UID: uid.(types.UID)}
		lease := &coordinationv1.Lease{
			TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{node}},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro())},
		}
		failure := f.client.Send(ctx, http.MethodPatch, leases+"/"+node.Name, string(types.MergePatchType), lease).Error()
		if apierrors.IsNotFound(failure) {
			failure = f.client.Send(ctx, http.MethodPost, leases, runtime.ContentTypeJSON, lease).Error()
		}
		err = errors.Join(err, failure)
	}
	return err
}

// RemoveNodes deletes the Nodes that any Fleet has registered, whatever finalizers they have. It touches no others.
func RemoveNodes(ctx context.Context, client *kube.Client) error {
	var simulated []*corev1.Node
	_, err := client.List(ctx, kube.Nodes, "", func(o runtime.Object) {
		if node := o.(*corev1.Node); node.Annotations[annotationSimulated] != "" {
			simulated = append(simulated, node)
		}
	})
	for _, node := range simulated {
		_, notReleased := client.UpdateNode(ctx, node, func(node *corev1.Node) { node.Finalizers = nil })
		err = errors.Join(err, notReleased, client.DeleteNode(ctx, node))
	}
	return err
}
