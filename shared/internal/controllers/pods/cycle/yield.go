package cycle

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

const (
	// yieldingNodes is the size from which a search for moves takes long enough for a new pod to notice.
	yieldingNodes = 200
	// maxYielding is how long searches give way one after another. The next runs to its end, or a busy cluster would never be consolidated.
	maxYielding = 10 * time.Minute
)

// RunYielding runs a long search, which is to stop early once interrupted says that a new pod needs room.
// It reports whether the search was completed. If not, Yielded is set, and the worker serves that pod at once.
// The search returns false if it did not run at all, which leaves the clock of maxYielding running.
func (cy *Cycle) RunYielding(ctx context.Context, search func(interrupted func() bool) (searched bool)) (completed bool, _ error) {
	var newPod atomic.Bool
	if len(cy.Cluster().Nodes()) >= yieldingNodes {
		// Without the lease, the pod's message would have a second worker list the whole cluster.
		if err := cy.Hold(ctx); err != nil {
			return false, err
		}
		if cy.yieldingSince.IsZero() || time.Since(cy.yieldingSince) < maxYielding {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			go awaitNewPod(ctx, cy.Client, cy.view.Version(kube.Pods), cy.Cluster().Pending(), &newPod)
		}
	}
	searched := search(func() bool {
		cy.Yielded = cy.Yielded || newPod.Load()
		return cy.Yielded || cy.LeaseErr() != nil
	})
	if searched && !cy.Yielded {
		cy.yieldingSince = time.Time{}
	} else if cy.Yielded && cy.yieldingSince.IsZero() {
		cy.yieldingSince = time.Now()
	}
	return !cy.Yielded && cy.LeaseErr() == nil, cy.LeaseErr()
}

// ShouldYield reports whether slow work that can wait should let a new pod go first. It never does so twice in a row.
func (cy *Cycle) ShouldYield() bool {
	cy.lastYielded = !cy.lastYielded && len(cy.Cluster().Nodes()) >= yieldingNodes && len(cy.Cluster().Pending()) > cy.Status.Pending
	return cy.lastYielded
}

// awaitNewPod gives up if its watch fails. The pod then only waits for the search.
func awaitNewPod(ctx context.Context, client *kube.Client, version string, pending []*scheduling.Pod, found *atomic.Bool) {
	known := map[types.UID]bool{}
	for _, pod := range pending {
		known[pod.UID] = true
	}
	events, err := client.Watch(ctx, kube.Pods, kube.Unbound, version)
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if pod, isPod := event.Object.(*corev1.Pod); isPod && event.Type != watch.Deleted && !known[pod.UID] && kube.IsUnschedulable(pod) {
			found.Store(true)
			return
		}
	}
}
