package steering

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/decide/surge"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// restoreLeftOver gives the released pods that have outlived their machines back to their ReplicaSets.
// It runs with steering, which is the one step that goes through every pod.
func restoreLeftOver(ctx context.Context, c *cycle.Cycle, claims map[string]*state.NodeClaim) error {
	var pods []*corev1.Pod
	for _, id := range slices.Sorted(maps.Keys(claims)) {
		if n := c.Cluster().NodeOf(id); n != nil && claims[id].Active() {
			for _, p := range n.Pods() {
				if surge.IsLeftOver(p.Pod, claims[id].Launched) {
					pods = append(pods, p.Pod)
				}
			}
		}
	}
	return c.UnderLease(ctx, len(pods), func(ctx context.Context, i int) error {
		replicaSet, _ := scheduling.ReplicaSetOf(pods[i])
		if err := c.Client.RestorePod(ctx, pods[i], replicaSet, surge.MarkRestored); !kube.IsGone(err) {
			return err
		}
		return nil
	})
}
