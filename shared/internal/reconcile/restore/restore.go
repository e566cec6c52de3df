// Package restore undoes what we have done to pods, for the controllers that stop serving their Nodes.
package restore

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/steering"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

const concurrentPatches = 16

// Pods gives each of some pods that is released back to its ReplicaSet, and removes our deletion costs.
// A pod that has changed meanwhile fails the call, which can be repeated.
func Pods(ctx context.Context, client *kube.Client, which kube.Selector) error {
	var patches errgroup.Group
	patches.SetLimit(concurrentPatches)
	_, err := client.List(ctx, kube.Pods, which, func(o runtime.Object) {
		switch p := o.(*corev1.Pod); {
		case p.DeletionTimestamp != nil:
		case steering.IsMarked(p):
			patches.Go(func() error { return client.PatchPod(ctx, p, steering.Unmark) })
		case scheduling.IsReleased(p):
			replicaSet, _ := scheduling.ReplicaSetOf(p)
			patches.Go(func() error { return client.RestorePod(ctx, p, replicaSet, surge.MarkRestored) })
		}
	})
	return errors.Join(err, patches.Wait())
}
