package realcluster_test

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

// follow passes the objects of a collection to see, and then each change, until stop is called.
func follow[T metav1.Object](w *world, r kube.Resource, see func(o T, deleted bool)) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	version, err := w.Plane.List(ctx, r, "", func(o runtime.Object) { see(o.(T), false) })
	w.check(err)
	var following sync.WaitGroup
	following.Go(func() {
		for err == nil { // a busy server closes a watch that falls behind
			version, err = watchFrom(ctx, w.Plane.Client, r, version, see)
		}
		if ctx.Err() == nil {
			w.Error(err)
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// watchFrom returns the last version that it saw.
func watchFrom[T metav1.Object](ctx context.Context, client *kube.Client, r kube.Resource, version string, see func(T, bool)) (string, error) {
	events, err := client.Watch(ctx, r, "", version)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		if version = event.Object.(T).GetResourceVersion(); event.Type != watch.Bookmark {
			see(event.Object.(T), event.Type == watch.Deleted)
		}
	}
	return version, ctx.Err()
}

// monitor fails the test if, at any moment, an app has fewer ready pods than its floor, more Nodes than the
// budget are being disrupted, or a machine has ended under a pod. Its stop returns how many ready pods went.
func (w *world) monitor(floors map[string]int) (stop func() (evicted int)) {
	ready, machines, evicted := map[string]map[types.UID]bool{}, sync.Map{}, 0
	disrupted := map[string]bool{}
	stopNodes := follow(w, kube.Nodes, func(node *corev1.Node, deleted bool) {
		machines.Store(node.Name, realcluster.InstanceOf(node))
		delete(disrupted, node.Name)
		machine, _ := w.Sandbox.Cloud.EC2.Instance(realcluster.InstanceOf(node))
		if !deleted && machine.Live() && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "karpenter.sh/disrupted" }) {
			disrupted[node.Name] = true
		}
		if len(disrupted) > nodeBudget {
			w.Errorf("%d Nodes are being disrupted, against a budget of %d", len(disrupted), nodeBudget)
		}
	})
	stopPods := follow(w, kube.Pods, func(pod *corev1.Pod, deleted bool) {
		app := pod.Labels["app"]
		if ready[app] == nil {
			ready[app] = map[types.UID]bool{}
		}
		if !deleted && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
			ready[app][pod.UID] = true
			return
		}
		if !ready[app][pod.UID] || realcluster.IsDaemon(pod) {
			return
		}
		evicted++
		if delete(ready[app], pod.UID); len(ready[app]) < floors[app] {
			w.Errorf("%s is down to %d ready pods, and its budget keeps %d", app, len(ready[app]), floors[app])
		}
		id, _ := machines.Load(pod.Spec.NodeName)
		if machine, _ := w.Sandbox.Cloud.EC2.Instance(id.(string)); !machine.Live() {
			w.Errorf("%s was ended under %s", machine.ID, pod.Name)
		}
	})
	return func() int {
		stopNodes()
		stopPods()
		return evicted
	}
}
