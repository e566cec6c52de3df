// Package cycle is what the controllers of a cluster share: the lease, the view of the cluster, and the claims that are changing.
//
// One worker at a time runs a cycle. It decides from the cluster and the table as they are, so any worker can go on from any crash.
package cycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Connection is what a process remembers of the cluster between cycles. All of it can be lost.
type Connection struct {
	connect  func(context.Context) (*kube.Client, error)
	launcher *launch.Launcher

	Client *kube.Client
	view   *kube.View[cache]
	// announced holds the names of the events that have been sent.
	announced map[string]bool
	pools     map[string]poolClaims
	// rightsChecked is when CheckRights last asked.
	rightsChecked time.Time
}

// NewConnection makes no call.
func NewConnection(connect func(context.Context) (*kube.Client, error), launcher *launch.Launcher) *Connection {
	return &Connection{connect: connect, launcher: launcher}
}

// Loaded reports whether the cluster has been listed.
func (conn *Connection) Loaded() bool { return conn.view != nil && conn.view.Loaded() }

// Reset has the next cycle connect again.
func (conn *Connection) Reset() { conn.view = nil }

// cache is the view's store.
type cache struct{ *scheduling.Cluster }

func newCache() cache { return cache{scheduling.NewCluster()} }

func (c cache) Set(o runtime.Object) {
	if n, isNode := o.(*corev1.Node); isNode {
		o = drain.ForPlanning(n)
	}
	c.Cluster.Set(o)
}

// ReadCluster lists a cluster once, as a cycle would see it.
func ReadCluster(ctx context.Context, client *kube.Client) (*scheduling.Cluster, error) {
	view := kube.NewView(client, newCache, kube.Resources()...)
	if err := view.Sync(ctx, ""); err != nil {
		return nil, err
	}
	return view.Store.Cluster, nil
}

// Cycle is one turn at the cluster.
type Cycle struct {
	*Connection
	Run *reconcile.Run
	// Began is a time before the view was brought up to date.
	Began time.Time
	Inventory
	// Status is the stored record with this cycle's changes.
	Status state.ClusterStatus
	// Plan is the latest for the pods that need room. It is nil until one has been made.
	Plan *scheduling.Plan

	// confirmedEnd is an end of the lease that is known to be stored.
	confirmedEnd time.Time
	// next is when another cycle is needed, if no change calls for one before.
	next     time.Time
	failures []error
}

// RetryDelay spaces out cycles that fail.
const RetryDelay = 5 * time.Second

// Sync brings the view up to date.
func (cy *Cycle) Sync(ctx context.Context) error {
	if cy.view == nil {
		client, err := cy.connect(ctx)
		if err != nil {
			return err
		}
		cy.Client, cy.view = client, kube.NewView(client, newCache, kube.Resources()...)
	}
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	if err := cy.view.Sync(ctx, cy.Status.NodeVersion); err != nil {
		return err
	}
	cy.Cluster().SetObservations(cy.Status.Observed)
	if cy.Config != nil { // the cluster may have been listed afresh
		cy.Cluster().SetBuffers(cy.Config.ServedBuffers())
	}
	return nil
}

// Cluster returns the view.
func (cy *Cycle) Cluster() *scheduling.Cluster { return cy.view.Store.Cluster }

// Remember puts an object that the API server has returned in the view.
func (cy *Cycle) Remember(o runtime.Object) { cy.view.Store.Set(o) }

// Failures returns the errors that NoteFailure has been given.
func (cy *Cycle) Failures() []error { return cy.failures }

// RequeueAfter asks for another cycle after a delay, at the latest.
func (cy *Cycle) RequeueAfter(d time.Duration) { cy.RequeueAt(time.Now().Add(d)) }

// RequeueAt asks for another cycle by a time. It ignores a zero time.
func (cy *Cycle) RequeueAt(t time.Time) {
	if !t.IsZero() && (cy.next.IsZero() || t.Before(cy.next)) {
		cy.next = t
	}
}

// NoteProgress starts the chain of requeues afresh.
func (cy *Cycle) NoteProgress() { cy.Run.Hops = 0 }

// ErrStaleView ends a cycle, since no step may act on a view that could not be brought up to date.
var ErrStaleView = errors.New("the cluster could not be read again")

// Refresh is Sync for a step.
func (cy *Cycle) Refresh(ctx context.Context) error {
	if err := cy.Sync(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrStaleView, err)
	}
	return nil
}
