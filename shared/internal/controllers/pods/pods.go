// Package pods serves a cluster: it gives pending pods machines, joins and drains Nodes, and carries out moves.
//
// All of that happens in a pass, which one worker at a time makes under a lease. A pass decides from the cluster and the table as they
// are, so any worker can go on from any crash. If the cluster cannot be read, the pass does nothing.
package pods

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Cloud is what the controller needs of EC2, besides launches.
type Cloud interface {
	// Instances leaves out those that EC2 does not show, which may yet be running.
	Instances(ctx context.Context, ids []string) ([]compute.Instance, error)
	// Impaired lists the account's instances that fail a status check.
	Impaired(ctx context.Context) ([]string, error)
}

// Controller is what a process remembers between passes. All of it can be lost.
type Controller struct {
	Cloud    Cloud
	Launcher *launch.Launcher
	Connect  func(context.Context) (*kube.Client, error)

	client *kube.Client
	view   *kube.View[cache]
	// claimless holds, for each Node that had no claim, when to look for one again.
	claimless map[types.UID]time.Time
	// batched holds the pending pods that a batch has waited for, and announced the names of the events that have been sent.
	batched   map[types.UID]bool
	announced map[string]bool
	pools     map[string]poolClaims
	surveyed  surveyResult
}

// cache is the view's store.
type cache struct{ *scheduling.Cluster }

// newCache forgets the last survey, since the new cache counts its generations afresh.
func (ctl *Controller) newCache() cache {
	ctl.surveyed = surveyResult{}
	return cache{scheduling.NewCluster()}
}

func (c cache) Set(o runtime.Object) {
	if n, isNode := o.(*corev1.Node); isNode {
		o = registration.ForPlanning(n)
	}
	c.Cluster.Set(o)
}

// pass is one turn at the cluster.
type pass struct {
	*Controller
	run *reconcile.Run
	lease
	inventory
	// gone names machines whose claims a message says have been removed.
	gone []string
	// plan is the latest plan for the pending pods.
	plan scheduling.Plan
	// next is when another pass is needed, if no change calls for one before.
	next time.Time
	// failures holds the errors of single Nodes and pods, which do not stop the pass.
	failures []error
}

// retryDelay spaces out passes that fail.
const retryDelay = 5 * time.Second

// Reconcile makes a pass, or has the worker that is making one make another.
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, names []string) {
	p := &pass{Controller: ctl, run: run, gone: names}
	var unreachable error
	if ctl.view == nil || !ctl.view.Loaded() {
		unreachable = p.sync(ctx) // before the lease, since the first list of a large cluster would outlast it
	}
	held, err := p.acquire(ctx)
	if held {
		p.serve(ctx, unreachable)
		err = p.release(ctx)
	}
	if err != nil {
		run.Log.WarnContext(ctx, "the pass will be made again", "error", err)
		run.RequeueWithBackoff(reconcile.Cluster, reconcile.WholeCluster)
	}
}

// serve runs the steps, and notes in the status what went wrong.
func (p *pass) serve(ctx context.Context, unreachable error) {
	began := time.Now().UTC()
	if unreachable == nil {
		unreachable = p.sync(ctx)
	}
	if unreachable != nil {
		if p.status.Problem.Code == state.ClusterUnreachable {
			p.view = nil // its endpoint may have changed
		}
		p.fail(ctx, state.ClusterUnreachable, fmt.Errorf("%w; %s", unreachable, kube.Advice(unreachable)))
		return
	}
	err := p.steps(ctx, began)
	if len(p.failures) > 0 {
		err = errors.Join(err, p.failures[0])
	}
	if err != nil {
		p.fail(ctx, state.PassFailed, err)
	}
}

func (p *pass) steps(ctx context.Context, began time.Time) error {
	for _, step := range []func(context.Context) error{
		p.readInventory, p.matchNodes, p.recordNodes,
		func(ctx context.Context) error { return p.applyTimeouts(ctx, began) },
		p.advanceMoves, p.updateNodes, p.bindShares,
		p.schedule, p.drainNodes, p.provision, p.reportPods,
		p.checkStatus, p.survey,
	} {
		if reconcile.NearDeadline(ctx) {
			return reconcile.ErrOutOfTime
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) fail(ctx context.Context, code string, err error) {
	p.run.Log.ErrorContext(ctx, "the pass failed", "reason", code, "error", err)
	p.status.MarkFailed(code, err.Error())
	p.lookAgainIn(retryDelay)
}

// sync brings the view up to date.
func (p *pass) sync(ctx context.Context) error {
	if p.view == nil {
		client, err := p.Connect(ctx)
		if err != nil {
			return err
		}
		p.client, p.view = client, kube.NewView(client, p.newCache, kube.Resources()...)
	}
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	return p.view.Sync(ctx, p.status.NodeVersion)
}

func (p *pass) cluster() *scheduling.Cluster { return p.view.Store.Cluster }

func (p *pass) lookAgainIn(d time.Duration) { p.lookAgainAt(time.Now().Add(d)) }

func (p *pass) lookAgainAt(t time.Time) {
	if !t.IsZero() && (p.next.IsZero() || t.Before(p.next)) {
		p.next = t
	}
}

// noteProgress starts the chain of requeues afresh.
func (p *pass) noteProgress() { p.run.Hops = 0 }
