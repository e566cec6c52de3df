// Package mirror stands in for Karpenter. It holds Karpenter's Lease, stores the cluster's classes, pools and overlays in the table, and shows their
// status and their machines in the cluster. It is apart from the pods controller, so an error here holds up no pod's launch or drain.
//
// One worker at a time runs it. Each run decides from the cluster and the table as they are, so any worker can go on from any crash.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// A run ends after runTimeout, well before the next worker may begin one.
	runTimeout = 45 * time.Second
	workerTime = time.Minute
	// poll is for what a takeover or a handback waits for.
	poll = 2 * time.Second
	// maxCalls is how many calls to the API server overlap.
	maxCalls = 16
)

// Cloud is what the controller needs of EC2.
type Cloud interface {
	// Ownerships leaves out those that EC2 does not show, which may yet be running.
	Ownerships(ctx context.Context, ids []string) (map[string]compute.Ownership, error)
	KarpenterInstances(ctx context.Context) ([]string, error)
	Own(ctx context.Context, ids []string, class, pool string) error
	Disown(ctx context.Context, ids []string) error
	Retag(ctx context.Context, ids []string, set tags.Set, remove []string) error
}

// Controller is what a process remembers between runs. All of it can be lost.
type Controller struct {
	Cloud    Cloud
	Hasher   specdiff.Hasher
	Launcher *launch.Launcher
	Connect  func(context.Context) (*kube.Client, error)

	client *kube.Client
	// claimsDue spaces out the comparison of all claims, and claimsProblem is what the last could not do.
	claimsDue     time.Time
	claimsProblem error
	// shown holds the pairs that the last comparison left in line, which the next can skip.
	shown map[pairVersions]bool
	// announced holds the names of the events that have been sent.
	announced map[string]bool
}

// reconciler is one run.
type reconciler struct {
	*Controller
	run    *reconcile.Run
	worker string
	// takeover is the stored record, as of this run's last change of it.
	takeover state.Takeover
	// lease is Karpenter's, or nil if there is none.
	lease   *coordinationv1.Lease
	waiting string
	next    time.Time
}

// Reconcile runs the mirror, or has the worker that is running it run it again. namespace, if set, is where a takeover may have been asked for.
func (ctl *Controller) Reconcile(ctx context.Context, run *reconcile.Run, namespace string) {
	r := &reconciler{Controller: ctl, run: run, worker: run.NewID()}
	began, err := r.begin(ctx, namespace)
	if began {
		limited, cancel := context.WithTimeout(ctx, runTimeout)
		defer cancel()
		err = r.end(ctx, r.step(limited))
	}
	if err != nil {
		run.Log.WarnContext(ctx, "the mirror will be run again", "error", err)
		run.RequeueWithBackoff(reconcile.Mirror, namespace)
	}
}

func (r *reconciler) connect(ctx context.Context) (err error) {
	if r.client == nil {
		r.client, err = r.Connect(ctx)
	}
	return err
}

func (r *reconciler) holder() string { return karpenter.Holder(r.run.Deployment) }

// begin makes this the one worker that runs the mirror. Where no takeover has been asked for, it writes nothing.
func (r *reconciler) begin(ctx context.Context, namespace string) (began bool, _ error) {
	asked := false
	if namespace != "" {
		if err := r.readLease(ctx, namespace); err != nil {
			return false, err
		}
		asked = r.isAsked(karpenter.AnnotationTakeover)
	}
	var retryAt time.Time
	err := r.run.Update(ctx, state.Scope{}, func(tx *state.Txn) error {
		t := tx.Takeover()
		if retryAt = (time.Time{}); t.Phase == state.NotTakenOver && asked {
			*t = state.Takeover{Versioned: t.Versioned, LentProfiles: t.LentProfiles, Namespace: namespace}
			t.Enter(state.Checking, tx.Now)
		}
		switch {
		case t.Phase == state.NotTakenOver:
		case t.Worker == r.worker || !tx.Now.Before(t.WorkerUntil):
			t.Worker, t.WorkerUntil, t.Again = r.worker, tx.Now.Add(workerTime), false
			tx.Put(t)
		case !t.Again:
			t.Again, retryAt = true, t.WorkerUntil // in case that worker dies
			tx.Put(t)
		}
		r.takeover = *t
		return nil
	})
	r.run.RequeueAt(reconcile.Mirror, reconcile.WholeCluster, retryAt)
	return err == nil && r.takeover.Worker == r.worker, err
}

// step runs the phase that the takeover is in, and any that it leads to.
func (r *reconciler) step(ctx context.Context) (err error) {
	if err := r.keepLease(ctx); err != nil {
		return err
	}
	for ran := state.NotTakenOver; err == nil && ran != r.takeover.Phase; {
		switch ran = r.takeover.Phase; ran {
		case state.Checking:
			err = r.check(ctx)
		case state.Adopting:
			err = r.takeOver(ctx)
		case state.Serving:
			err = r.serve(ctx)
		case state.HandingBack:
			err = r.handBack(ctx)
		case state.NotTakenOver:
		}
	}
	return err
}

// end stores what the run could not do, and asks for the next.
func (r *reconciler) end(ctx context.Context, failure error) error {
	problem := ""
	if failure != nil {
		r.run.Log.ErrorContext(ctx, "the mirror failed", "phase", r.takeover.Phase, "error", failure)
		problem = fmt.Sprintf("%.1000s", failure)
	}
	again := false
	err := r.update(ctx, func(t *state.Takeover, now time.Time) {
		if failure != nil && t.Phase != state.Serving && now.Sub(t.Since) > takeoverTimeout {
			t.HandBack(problem, now)
		}
		again = t.Again
		t.Problem, t.Waiting, t.Worker, t.WorkerUntil, t.Again = problem, r.waiting, "", time.Time{}, false
	})
	switch {
	case again:
		r.run.Hops = 0 // somebody else's message asked for it
		r.run.Requeue(reconcile.Mirror, reconcile.WholeCluster)
	case failure != nil && r.next.IsZero():
		r.run.RequeueWithBackoff(reconcile.Mirror, reconcile.WholeCluster)
	case !r.next.IsZero():
		r.run.RequeueAt(reconcile.Mirror, reconcile.WholeCluster, r.next)
	}
	return err
}

var errSuperseded = errors.New("another worker has begun to run the mirror")

// fence makes a transaction fail unless this worker still runs the mirror.
func (r *reconciler) fence(tx *state.Txn) error {
	if tx.Takeover().Worker != r.worker {
		return errSuperseded
	}
	tx.Check(tx.Takeover())
	return nil
}

// commit is a fenced transaction.
func (r *reconciler) commit(ctx context.Context, scope state.Scope, decide func(*state.Txn)) error {
	return r.run.Update(ctx, scope, func(tx *state.Txn) error {
		err := r.fence(tx)
		if err == nil {
			decide(tx)
		}
		return err
	})
}

// update changes the takeover's record.
func (r *reconciler) update(ctx context.Context, change func(*state.Takeover, time.Time)) error {
	var changed *state.Takeover
	err := r.commit(ctx, state.Scope{}, func(tx *state.Txn) {
		changed = tx.Takeover()
		change(changed, tx.Now)
		tx.Put(changed)
	})
	if err == nil {
		r.takeover = *changed
	}
	return err
}

// wait says what the phase waits for, and asks for another run. Each wait has a deadline, so the chain of requeues may start afresh.
func (r *reconciler) wait(format string, args ...any) {
	r.waiting, r.next, r.run.Hops = fmt.Sprintf(format, args...), time.Now().Add(poll), 0
}

// each makes a call for each item, several at a time. One that fails does not stop the others.
func each[T any](items []T, call func(T) error) error {
	var calls errgroup.Group
	calls.SetLimit(maxCalls)
	for _, item := range items {
		calls.Go(func() error { return call(item) })
	}
	return calls.Wait()
}
