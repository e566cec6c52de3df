// Package cycle is what the controllers of a cluster share: the lease, the view of the cluster, and the claims that are changing.
//
// One worker at a time acts on a cluster. It decides from the cluster and the table as they are, so any worker can go on from any crash.
package cycle

import (
	"context"
	"time"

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
	// evaluated is the last Status.Evaluated, which is not worth a write of its own.
	evaluated time.Time
	// tooLarge is when the cluster last did not fit in the view.
	tooLarge time.Time
	// yieldingSince is when the first search gave way to a pod, of those that have one after another.
	yieldingSince time.Time
	// lastYielded is the last answer of ShouldYield.
	lastYielded bool
}

// NewConnection makes no call.
func NewConnection(connect func(context.Context) (*kube.Client, error), launcher *launch.Launcher) *Connection {
	return &Connection{connect: connect, launcher: launcher}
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
	// Yielded is set if a search has stopped for a new pod.
	Yielded bool

	lease lease
	// synced is when the view was last brought up to date.
	synced time.Time
	// next is when another cycle is needed, if no change calls for one before.
	next     time.Time
	failures []error
}

// RetryDelay spaces out cycles that fail.
const RetryDelay = 5 * time.Second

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
