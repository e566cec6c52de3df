package watcher

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// nodes reports the changes of Nodes, but not their heartbeats, nor the pods function's own patches.
func nodes() source {
	var known map[string]fingerprint
	return source{
		resource: kube.Nodes,
		start: func(ctx context.Context, c *kube.Client) (string, error) {
			known = map[string]fingerprint{}
			return c.List(ctx, kube.Nodes, "", func(o runtime.Object) { known[o.(*corev1.Node).Name] = fingerprintOf(o.(*corev1.Node)) })
		},
		matters: func(event watch.Event) bool {
			n := event.Object.(*corev1.Node)
			before, after := known[n.Name], fingerprintOf(n)
			known[n.Name] = after
			// An event is one write. If that changed what only we change, it was ours.
			return event.Type != watch.Modified || after.ours == before.ours && after.all != before.all
		},
	}
}

// fingerprint hashes what a cycle reads of a Node, and the part of that which only a cycle writes. That keeps a large cluster within the function's memory.
type fingerprint struct{ all, ours uint64 }

var ownTaints = []string{api.TaintUnbound, api.TaintOutdated, scheduling.TaintDisrupted}

func fingerprintOf(n *corev1.Node) fingerprint {
	all, ours := fnv.New64a(), fnv.New64a()
	fmt.Fprintln(all, n.DeletionTimestamp != nil, n.Spec.Unschedulable, n.Spec.ProviderID, n.Labels)
	fmt.Fprintln(ours, n.Labels[scheduling.LabelRegistered], n.Labels[scheduling.LabelInitialized])
	for _, t := range n.Spec.Taints {
		if slices.Contains(ownTaints, t.Key) {
			fmt.Fprintln(ours, t.Key, t.Effect)
		} else if t.Key != corev1.TaintNodeUnschedulable { // which only follows the cordon
			fmt.Fprintln(all, t.Key, t.Value, t.Effect)
		}
	}
	for _, c := range n.Status.Conditions {
		fmt.Fprintln(all, c.Type, c.Status)
	}
	_ = json.NewEncoder(all).Encode(n.Status.Allocatable) // quantities always encode
	return fingerprint{all.Sum64(), ours.Sum64()}
}
