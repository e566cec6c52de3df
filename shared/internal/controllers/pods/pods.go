// Package pods serves a cluster. It runs the controllers in its subfolders in turn, as one cycle under a lease.
package pods

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/explanation"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/registration"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/steering"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/termination"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Controller is what a process remembers between cycles. All of it can be lost.
type Controller struct {
	connection   *cycle.Connection
	registration registration.Controller
	provisioning provisioning.Controller
	disruption   disruption.Controller
	steering     steering.Controller
	explanation  explanation.Controller
}

// New makes no call.
func New(cloud registration.Cloud, launcher *launch.Launcher, connect func(context.Context) (*kube.Client, error)) *Controller {
	return &Controller{
		connection:   cycle.NewConnection(connect, launcher),
		registration: registration.Controller{Cloud: cloud},
	}
}

// step is one controller's part of a cycle.
type step func(context.Context, *cycle.Cycle) error

// steps puts what running pods wait for first, and what grows with the cluster last.
func (ctl *Controller) steps(gone []string) []step {
	return []step{
		func(ctx context.Context, c *cycle.Cycle) error { return ctl.registration.Reconcile(ctx, c, gone) },
		cycle.CheckRights,
		ctl.disruption.Advance,
		termination.Cordon,
		ctl.provisioning.Bind,
		ctl.provisioning.Schedule,
		ctl.disruption.CordonBeforeDrains,
		termination.Drain,
		ctl.provisioning.Provision,
		ctl.registration.CollectGarbage,
		ctl.steering.Steer,
		ctl.disruption.Evaluate,
		ctl.explanation.Announce,
	}
}

// Reconcile runs a cycle, or has the worker that is running one run another. gone names machines whose claims have been removed.
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, gone []string) {
	turn := func(steps ...step) error {
		for {
			c := &cycle.Cycle{Connection: ctl.connection, Run: run}
			if err := c.TakeTurn(ctx, func() { serve(ctx, c, append(steps, ctl.steps(gone)...)) }); err != nil || !c.Yielded {
				return err
			}
		}
	}
	err := turn()
	if errors.Is(err, cycle.ErrLeaseLost) && !reconcile.NearDeadline(ctx) {
		err = turn(func(ctx context.Context, c *cycle.Cycle) error { return c.Hold(ctx) }) // so that no worker comes in between again
	}
	if err != nil {
		run.Log.WarnContext(ctx, "the cycle will be run again", "error", err)
		run.RequeueWithBackoff(reconcile.Cluster, reconcile.WholeCluster)
	}
}

// serve notes in the status what went wrong. If the cluster cannot be read, it runs no step.
func serve(ctx context.Context, c *cycle.Cycle, steps []step) {
	c.Began = time.Now().UTC()
	if unreachable := c.Sync(ctx); errors.Is(unreachable, state.ErrClusterTooLarge) {
		c.Status.MarkFailed(state.ClusterUnreachable, unreachable.Error())
		return
	} else if unreachable != nil {
		if c.Status.Problem.Code == state.ClusterUnreachable {
			c.Reset() // its endpoint may have changed
		}
		fail(ctx, c, state.ClusterUnreachable, fmt.Errorf("%w; %s", unreachable, kube.Advice(unreachable)))
		return
	}
	c.NoteFailure(runSteps(ctx, c, steps, c.ReadInventory))
	if failures := c.Failures(); len(failures) > 0 && c.LeaseErr() == nil {
		fail(ctx, c, state.PassFailed, errors.Join(failures[:min(len(failures), 3)]...))
	}
}

// runSteps goes on after a step's error, so that one fault does not stop launches and drains alike. That step may have
// left changes in the inventory that were never stored, so the inventory is read again. It returns what ended the cycle early.
func runSteps(ctx context.Context, c *cycle.Cycle, steps []step, readInventory func(context.Context) error) error {
	stale := true
	for _, step := range steps {
		if reconcile.NearDeadline(ctx) {
			return reconcile.ErrOutOfTime
		}
		if err := c.LeaseErr(); err != nil {
			return err
		}
		if stale {
			if err := readInventory(ctx); err != nil {
				return err
			}
		}
		err := step(ctx, c)
		if errors.Is(err, cycle.ErrLeaseLost) || errors.Is(err, cycle.ErrStaleView) {
			return err
		}
		c.NoteFailure(err)
		stale = err != nil
	}
	return nil
}

func fail(ctx context.Context, c *cycle.Cycle, code string, err error) {
	c.Run.Log.ErrorContext(ctx, "the cycle failed", "reason", code, "error", err)
	c.Status.MarkFailed(code, err.Error())
	c.RequeueAfter(cycle.RetryDelay)
}
