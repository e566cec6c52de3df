package disruption

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// maxMoves bounds the moves that one cycle starts.
	maxMoves = 50

	statusCheckGap = 2 * time.Minute
	ec2Timeout     = 10 * time.Second
)

// surveyResult says for how long the last survey holds.
type surveyResult struct {
	inputs surveyInputs
	until  time.Time
}

// surveyInputs is equal for two surveys that would decide the same, but for the passing of time.
type surveyInputs struct {
	cluster    *scheduling.Cluster
	generation uint64
	versions   string
}

// survey compares all machines with their Nodes, and starts the moves that are worth making. It is the one step whose cost grows with the cluster.
func (r reconciler) survey(ctx context.Context) error {
	inputs := r.surveyInputs()
	if inputs == r.surveyed.inputs && time.Now().Before(r.surveyed.until) {
		r.RequeueAt(r.surveyed.until)
		return nil
	}
	if due := r.Status.Surveyed.Add(r.ScanGap()); time.Now().Before(due) {
		r.RequeueAt(due)
		return nil
	}
	r.Status.Surveyed = time.Now().UTC()
	if err := r.ReadInventory(ctx); err != nil {
		return err
	}
	if err := r.endPoolless(ctx); err != nil {
		return err
	}
	if err := r.recordPodEvents(ctx); err != nil {
		return err
	}
	plan, next, err := r.decideMoves(ctx)
	if err != nil {
		return err
	}
	if err := r.startMoves(ctx, plan.Moves[:min(len(plan.Moves), maxMoves)]); err != nil {
		return err
	}
	if err := r.reportSavings(ctx, next[:min(len(next), maxMoves)], plan.Blocked); err != nil {
		return err
	}
	r.surveyed = surveyResult{inputs, plan.NextLook}
	r.RequeueAt(plan.NextLook)
	return nil
}

func (r reconciler) surveyInputs() surveyInputs {
	var versions strings.Builder
	fmt.Fprintln(&versions, r.Config.Unavailable().Version)
	for _, pool := range r.Config.AllPools() {
		fmt.Fprintln(&versions, pool.UID, pool.Version, r.Config.ClassRecord(pool.ClassName()).Version)
		if r.ServesPods(pool) {
			fmt.Fprintln(&versions, r.Config.UsageOf(pool.Name).Version)
		}
	}
	for _, m := range r.Moves {
		fmt.Fprintln(&versions, m.ID, m.Version, m.CooledDown(time.Now()))
	}
	return surveyInputs{r.Cluster(), r.Cluster().Generation(), versions.String()}
}

// recordPodEvents notes on Nodes when their pods last changed. A new view knows nothing of the pods that have gone, and would cut consolidateAfter short.
func (r reconciler) recordPodEvents(ctx context.Context) error {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return err
	}
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range all {
		n, pool := r.NodeOf(c), r.Config.Pool(c.Pool)
		if n == nil || pool == nil || !cycle.IsForPods(c) || !c.Active() {
			continue
		}
		wait := pool.Spec.Disruption.ConsolidateAfter.Value()
		if precision := max(wait/10, time.Minute); wait > precision && n.UnrecordedPodEvents() > precision {
			edits[n] = n.RecordLastPodEvent()
		}
	}
	return r.EditNodes(ctx, edits)
}

// consolidationInput prefers the claims given to those that were read before.
func (r reconciler) consolidationInput(ctx context.Context, fresh ...*state.NodeClaim) (consolidation.Input, error) {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return consolidation.Input{}, err
	}
	for _, c := range fresh {
		all[c.ID] = c
	}
	in := consolidation.Input{Cluster: r.Cluster(), Machines: r.Machines(cycle.AnyLaunch), Busy: map[string]string{}}
	in.Claims = slices.SortedFunc(maps.Values(all), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) })
	for _, m := range r.Moves {
		for _, id := range m.Claims {
			if m.Undone.IsZero() {
				in.Busy[id] = m.ID
			} else if _, inMove := in.Busy[id]; !inMove && !m.CooledDown(time.Now()) {
				in.Busy[id] = consolidation.CoolingDown
			}
		}
	}
	return in, nil
}

// decideMoves returns the moves to start and, if there are none, those that only time or a budget holds back.
func (r reconciler) decideMoves(ctx context.Context) (plan consolidation.Plan, next []consolidation.Move, _ error) {
	in, err := r.consolidationInput(ctx)
	if err != nil || !slices.ContainsFunc(in.Claims, cycle.IsForPods) {
		return consolidation.Plan{NextLook: time.Now().Add(10 * time.Minute)}, nil, err
	}
	planner, err := r.Run.Planner(ctx, r.Config.Catalog())
	if err != nil {
		return plan, nil, err
	}
	r.Config.Now = time.Now().UTC()
	plan = consolidation.Decide(planner, r.Config, in)
	if len(plan.Moves) == 0 && slices.ContainsFunc(plan.Blocked, func(b consolidation.Blocked) bool {
		return b.Reason.Code == consolidation.BudgetClosed || b.Reason.Code == consolidation.NotSettled
	}) {
		in.Preview = true
		next = consolidation.Decide(planner, r.Config, in).Moves
	}
	return plan, next, r.Config.Err()
}

// checkStatus marks the machines for pods that fail EC2's status checks, for which EC2 sends no event.
func (r reconciler) checkStatus(ctx context.Context) error {
	if time.Since(r.Status.StatusChecked) < statusCheckGap {
		return nil
	}
	r.Status.StatusChecked = time.Now().UTC()
	all, err := r.AllClaims(ctx)
	maps.DeleteFunc(all, func(_ string, c *state.NodeClaim) bool { return !cycle.IsForPods(c) || !c.Active() })
	if err != nil || len(all) == 0 {
		return err
	}
	call, cancel := context.WithTimeout(ctx, ec2Timeout)
	defer cancel()
	impaired, err := r.Cloud.Impaired(call)
	if err != nil {
		r.NoteFailure(err)
		return nil
	}
	maps.DeleteFunc(all, func(id string, c *state.NodeClaim) bool {
		was, is := !c.Impaired.IsZero(), slices.Contains(impaired, id)
		return was == is
	})
	return r.UpdateClaims(ctx, slices.Sorted(maps.Keys(all)), func(tx *state.Txn, c *state.NodeClaim) {
		var since time.Time
		if slices.Contains(impaired, c.ID) {
			since = tx.Now
		}
		tx.SetImpaired(c, since)
	})
}

// endPoolless drains the machines of pools that have been deleted.
func (r reconciler) endPoolless(ctx context.Context) error {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(all, func(_ string, c *state.NodeClaim) bool {
		return !cycle.IsForPods(c) || !c.Active() || !r.Config.PoolRecord(c.Pool).Deleting()
	})
	return r.UpdateClaims(ctx, slices.Sorted(maps.Keys(all)), func(tx *state.Txn, c *state.NodeClaim) {
		if pool := tx.PoolRecord(c.Pool); pool.Deleting() {
			tx.Check(pool)
			tx.Drain(c, state.Deleted, "its pool was deleted")
			r.RequeueAfter(0)
		}
	})
}
