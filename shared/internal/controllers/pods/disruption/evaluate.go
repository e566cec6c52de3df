package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/move"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxMoves bounds the moves that one cycle starts.
	maxMoves = 50
	// maxIdle bounds how long an evaluation holds while there is no machine.
	maxIdle = 10 * time.Minute
	// maxChanging bounds how long consolidation waits for a cluster to settle, as a busy one never does.
	maxChanging = 2 * time.Minute
	// followFor is how long after a pod has come or gone others are likely to.
	followFor = time.Minute
)

// inputs is equal for two evaluations that would decide the same, but for the passing of time.
type inputs struct {
	cluster  cycle.Revision
	versions string
}

func (r reconciler) currentInputs() inputs {
	var versions strings.Builder
	fmt.Fprintln(&versions, r.Config.Unavailable().Version, r.Config.Pricing().UID, r.Config.Pricing().Version, r.Config.OverlayIndex().Version, r.Config.Catalog().ID)
	for _, pool := range r.Config.AllPools() {
		fmt.Fprintln(&versions, pool.UID, pool.Version, r.Config.ClassRecord(pool.ClassName()).Version)
		if r.MovesPods(pool) || pool.Static() || len(r.Config.Pricing().Spec.Commitments) > 0 {
			fmt.Fprintln(&versions, r.Config.UsageOf(pool.Name).Version)
		}
	}
	for _, m := range r.Moves {
		fmt.Fprintln(&versions, m.ID, m.Version)
	}
	return inputs{cycle.RevisionOf(r.Cluster()), versions.String()}
}

// Evaluate starts the moves that are worth making. Its cost grows with the cluster, so it runs only if something has changed, and not too often.
func (ctl *Controller) Evaluate(ctx context.Context, c *cycle.Cycle) error {
	r := reconciler{ctl, c}
	r.followChanges()
	if due := r.due(); time.Now().Before(due) {
		r.RequeueAt(due)
		return nil
	}
	r.Status.Evaluated = time.Now().UTC()
	if err := r.ReadInventory(ctx); err != nil {
		return err
	}
	seen := r.currentInputs()
	until, err := r.evaluate(ctx)
	if err == nil {
		r.inputs, r.until = seen, until
		r.RequeueAt(until)
	}
	return err
}

// due returns when the next evaluation may begin.
func (r reconciler) due() time.Time {
	due := r.Status.Evaluated.Add(r.ScanGap())
	until := r.until
	if retry := r.reports.retryAt; !retry.IsZero() && retry.Before(until) {
		until = retry
	}
	if r.currentInputs() == r.inputs && due.Before(until) {
		return until
	}
	return due
}

// followChanges keeps cycles coming while a pool's pods come and go. The watcher does not report a pod that leaves its Node,
// so an emptied Node would otherwise be paid for until the next sweep.
func (r reconciler) followChanges() {
	changing := map[string]bool{}
	for _, n := range r.Cluster().Nodes() {
		if time.Since(n.LastPodEvent()) < followFor {
			changing[n.Labels[api.LabelNodePool]] = true
		}
	}
	for _, pool := range r.Config.AllPools() {
		if wait := pool.Spec.Disruption.ConsolidateAfter; changing[pool.Name] && !pool.Static() && wait != api.Never && wait.Value() < followFor {
			r.NoteProgress()
			r.RequeueAfter(max(r.ScanGap(), wait.Value()))
		}
	}
}

func (r reconciler) evaluate(ctx context.Context) (until time.Time, _ error) {
	if !slices.ContainsFunc(r.Config.PoolNames(), func(pool string) bool { return r.Config.UsageOf(pool).Machines > 0 }) {
		return time.Now().Add(maxIdle), r.report(ctx, disruption.Plan{}, &state.SavingsReport{})
	}
	if err := r.recordPodEvents(ctx); err != nil {
		return until, err
	}
	r.Config.Now = time.Now().UTC()
	sim, err := r.simulator(ctx, r.Config)
	if err != nil {
		return until, err
	}
	var plan disruption.Plan
	var next []disruption.Command
	completed, err := r.RunYielding(ctx, func(interrupted func() bool) (searched bool) {
		search := consolidation.Interruptible(sim, interrupted)
		in := sim.Disruption()
		in.Consolidate = r.consolidation(sim, search)
		if plan = disruption.Decide(sim.Txn, in); isOnlyHeldBack(plan) && !interrupted() {
			in.Consolidate, in.Preview = search, true
			next = disruption.Decide(sim.Txn, in).Commands
		}
		return r.Status.Changing.IsZero()
	})
	if err := cmp.Or(err, r.Config.Err()); err != nil {
		return until, err
	}
	if !completed { // the moves that were found stand, but not the reasons of the machines that the search did not reach
		return time.Now(), r.start(ctx, plan.Commands[:min(len(plan.Commands), maxMoves)])
	}
	if err := r.start(ctx, plan.Commands[:min(len(plan.Commands), maxMoves)]); err != nil {
		return until, err
	}
	until, err = r.moveReplicas(ctx, sim, plan.RequeueAt)
	report := savingsReport(plan.Blocked, next[:min(len(next), maxMoves)])
	sim.Moves = r.Moves
	reportCannotSurge(report, sim)
	return until, errors.Join(err, r.cordonOutdated(ctx, sim.Claims), r.report(ctx, plan, report))
}

// consolidation returns a method that waits while the cluster is in the middle of a change.
func (r reconciler) consolidation(sim *simulation.Simulator, search disruption.Method) disruption.Method {
	now := sim.Txn.Now
	since := cmp.Or(r.Status.Changing, now)
	until := slices.MinFunc([]time.Time{consolidation.ChangingUntil(sim.Cluster), since.Add(maxChanging)}, time.Time.Compare)
	if now.Before(until) {
		r.Status.Changing = since
		return consolidation.Postponed(until)
	}
	r.Status.Changing = time.Time{}
	return search
}

// isOnlyHeldBack reports whether a plan has no move, and may have some once time has passed or a budget has opened.
func isOnlyHeldBack(plan disruption.Plan) bool {
	return len(plan.Commands) == 0 && slices.ContainsFunc(plan.Blocked, func(b disruption.Blocked) bool {
		return b.Reason.Code == disruption.BudgetClosed || b.Reason.Code == disruption.NotSettled
	})
}

// moveReplicas serves the static pools that have Nodes, and the standbys whose Nodes have a fault. It brings a time forward to when they next need it.
func (r reconciler) moveReplicas(ctx context.Context, sim *simulation.Simulator, until time.Time) (time.Time, error) {
	var errs []error
	changed := false
	for _, pool := range r.Config.AllPools() {
		replicas := move.Replicas{Pool: pool.Name, Owner: state.OwnedByStaticPool, Cluster: sim, Fence: r.fenceWithView}
		if r.hasFaultyStandby(pool) {
			replicas.Owner = state.OwnedByStandby
		} else if !r.Config.HasNodes(pool) {
			continue
		}
		errs = append(errs, r.Run.RetryOnConflict(ctx, func() error {
			tx, err := r.Run.Store.Begin(ctx, state.Scope{Pools: []string{pool.Name}})
			if err != nil || tx.Pool(pool.Name) == nil {
				return err
			}
			at, err := move.Reconcile(ctx, r.Run, tx, replicas)
			if errors.Is(err, errViewOld) {
				at, err = time.Now(), nil
			}
			changed = changed || tx.UsageOf(pool.Name).Version != r.Config.UsageOf(pool.Name).Version
			if !at.IsZero() && at.Before(until) {
				until = at
			}
			return err
		}))
	}
	if changed { // or the Nodes of a roll would be reopened between two of its moves
		errs = append(errs, r.ReadInventory(ctx))
	}
	return until, errors.Join(errs...)
}

var errViewOld = errors.New("the view is too old to end a machine on")

// fenceWithView also fails a transaction if a Node may have been protected since the view was read.
func (r reconciler) fenceWithView(tx *state.Txn) error {
	if r.IsViewOld() {
		return errViewOld
	}
	return r.Fence(tx)
}

func (r reconciler) hasFaultyStandby(pool *state.Pool) bool {
	for id, e := range r.Config.UsageOf(pool.Name).Standby.Machines {
		if n := r.Cluster().NodeOf(id); n != nil && e.Ready && simulation.Fault(n).What != "" {
			return true
		}
	}
	return false
}
