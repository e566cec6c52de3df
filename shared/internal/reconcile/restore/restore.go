// Package restore undoes what we have done to pods, for the controllers that stop serving their Nodes.
package restore

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

const concurrentPatches = 16

// Owners gives each of some pods that is released back to its ReplicaSet. A pod that has changed meanwhile fails the call, which can be repeated.
// One that the cluster refuses to have patched is only logged, as repeating would not help.
func Owners(ctx context.Context, log *slog.Logger, client *kube.Client, which kube.Selector) error {
	return patchEach(ctx, client, which, scheduling.IsReleased, func(p *corev1.Pod) error {
		replicaSet, _ := scheduling.ReplicaSetOf(p)
		err := client.RestorePod(ctx, p, replicaSet, surge.MarkRestored)
		if kube.IsRefused(err) {
			log.ErrorContext(ctx, "a pod is left without an owner: delete it", "namespace", p.Namespace, "pod", p.Name, "error", err)
			return nil
		}
		return err
	})
}

// Costs removes our deletion costs from some pods. It too can be repeated.
func Costs(ctx context.Context, client *kube.Client, which kube.Selector) error {
	return patchEach(ctx, client, which, steering.IsMarked, func(p *corev1.Pod) error { return client.PatchPod(ctx, p, steering.Unmark) })
}

func patchEach(ctx context.Context, client *kube.Client, which kube.Selector, needs func(*corev1.Pod) bool, patch func(*corev1.Pod) error) error {
	var patches errgroup.Group
	patches.SetLimit(concurrentPatches)
	_, err := client.List(ctx, kube.Pods, which, func(o runtime.Object) {
		if p := o.(*corev1.Pod); p.DeletionTimestamp == nil && needs(p) {
			patches.Go(func() error { return patch(p) })
		}
	})
	return errors.Join(err, patches.Wait())
}
