package cycle

import (
	"context"
	"errors"
	"fmt"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// tooLargeGap is how often a cluster that did not fit in memory is listed again.
const tooLargeGap = 10 * time.Minute

// maxViewAge is how old the view may be for a decision that cannot be undone. A cycle that a slow call has held up keeps its lease, and so goes on.
const maxViewAge = 30 * time.Second

// ErrStaleView ends a cycle, since no step may act on a view that could not be brought up to date.
var ErrStaleView = errors.New("the cluster could not be read again")

// cache is the view's store.
type cache struct{ *scheduling.Cluster }

func (c cache) Set(o runtime.Object) {
	if n, isNode := o.(*corev1.Node); isNode {
		o = drain.ForPlanning(n)
	}
	c.Cluster.Set(o)
}

func (c cache) Err() error { return c.Size().Err() }

func newView(client *kube.Client) *kube.View[cache] {
	return kube.NewView(client, cache{scheduling.NewCluster()}, kube.Resources()...)
}

// ReadCluster lists a cluster once, as a cycle would see it.
func ReadCluster(ctx context.Context, client *kube.Client) (*scheduling.Cluster, error) {
	view := newView(client)
	if err := view.Sync(ctx, ""); err != nil {
		return nil, err
	}
	return view.Store.Cluster, nil
}

// Reset has the next cycle connect again.
func (conn *Connection) Reset() { conn.view = nil }

// Sync brings the view up to date.
func (cy *Cycle) Sync(ctx context.Context) error {
	if time.Since(cy.tooLarge) < tooLargeGap {
		return state.ErrClusterTooLarge
	}
	cold := cy.view == nil
	if cold {
		client, err := cy.connect(ctx)
		if err != nil {
			return err
		}
		cy.Client, cy.view = client, newView(client)
	}
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	if err := cy.view.Sync(ctx, cy.Status.NodeVersion); err != nil {
		if errors.Is(err, state.ErrClusterTooLarge) {
			cy.view = nil
			if !cold {
				return cy.Sync(ctx) // a list forgets the objects that have gone only at its end, so it may have counted those too
			}
			cy.tooLarge = time.Now()
		}
		return err
	}
	cy.synced = time.Now()
	cy.Cluster().SetObservations(cy.Status.Observed)
	cy.Status.NoteSize(cy.Cluster().Size())
	return nil
}

// Refresh is Sync for a step.
func (cy *Cycle) Refresh(ctx context.Context) error {
	if err := cy.Sync(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrStaleView, err)
	}
	return nil
}

// IsViewOld reports whether a decision that cannot be undone should be left to the next cycle.
func (cy *Cycle) IsViewOld() bool { return time.Since(cy.synced) > maxViewAge }

// Confirm proves that the view has every change from before the cycle began, and is not old. A step calls it before a decision that cannot be undone.
func (cy *Cycle) Confirm(ctx context.Context) error {
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	since := cy.Began
	if cy.IsViewOld() {
		since = time.Now().Add(-maxViewAge)
	}
	if err := cy.view.Confirm(ctx, since); err != nil {
		return fmt.Errorf("%w: %w", ErrStaleView, err)
	}
	return nil
}

// Cluster returns the view.
func (cy *Cycle) Cluster() *scheduling.Cluster { return cy.view.Store.Cluster }

// NodesSeen returns a time before which the view surely has every change of a Node.
func (cy *Cycle) NodesSeen() time.Time { return cy.view.Confirmed(kube.Nodes).UTC() }

// Revision is equal for two readings of a cluster between which nothing has changed. It keeps no view in memory.
type Revision struct {
	cluster    weak.Pointer[scheduling.Cluster]
	generation uint64
}

// RevisionOf returns a cluster's.
func RevisionOf(c *scheduling.Cluster) Revision { return Revision{weak.Make(c), c.Generation()} }

// Remember puts a pod that the API server has returned in the view.
func (cy *Cycle) Remember(pod *corev1.Pod) { cy.view.Remember(kube.Pods, pod) }
