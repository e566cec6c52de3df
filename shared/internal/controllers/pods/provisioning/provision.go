package provisioning

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// A batch closes once no pod has come for firstQuiet or, if it has grown, for laterQuiet, and at the latest after maxBatch.
	firstQuiet = 250 * time.Millisecond
	laterQuiet = 500 * time.Millisecond
	maxBatch   = 10 * time.Second
	// maxRounds is how often one cycle plans again around what EC2 has refused.
	maxRounds = 3
	// maxLaunches takes EC2 about ten seconds. The rest wait for the next cycle, which first serves the Nodes that have joined.
	maxLaunches = 100
)

// schedule plans for the pending pods, and for those of the machines that are ending.
func (r reconciler) schedule(ctx context.Context) error {
	return r.scheduleWith(ctx, provisioning.History{})
}

func (r reconciler) scheduleWith(ctx context.Context, history provisioning.History) error {
	in := scheduling.Input{Cluster: r.Cluster(), Machines: r.Machines(r.IsRoom), Leaving: map[string]bool{}, History: history}
	in.Growth, in.Replacements = r.Status.Growth, r.Machines(func(t *state.ClaimTemplate) bool { return !r.IsRoom(t) })
	in.Held = drain.Held(in.Cluster, r.Config, r.Claims, time.Now())
	for _, n := range r.NodesWhere(cycle.IsEnding) {
		in.Leaving[n.Name] = true
	}
	if len(in.Leaving)+len(in.Cluster.Pending())+len(in.Cluster.Orphans())+len(in.Cluster.Placeholders()) == 0 {
		r.Plan = &scheduling.Plan{}
		return nil
	}
	planner, err := r.Run.Planner(ctx, r.Config.Catalog())
	if err != nil {
		return err
	}
	in.Machines = append(in.Machines, r.vacancies()...)
	for _, c := range r.standbys(r.Config) {
		in.Machines = append(in.Machines, scheduling.MachineOf(c))
	}
	r.Config.Now = time.Now().UTC()
	if r.Plan = r.stalled.planFor(r.Config, in); r.Plan != nil {
		return nil
	}
	plan := scheduling.Schedule(planner, r.Config, in)
	if err := r.Config.Err(); err != nil {
		return err
	}
	r.Plan, r.stalled = &plan, stalledPlanOf(r.Config, in, &plan)
	return nil
}

// provision carries out the plan, and leaves one in which each pod has the machine that it got.
func (r reconciler) provision(ctx context.Context) error {
	if err := r.awaitBatch(ctx); err != nil {
		return err
	}
	if err := r.confirmNeed(ctx); err != nil {
		return err
	}
	var history provisioning.History
	for round := 1; round <= maxRounds; round++ {
		adopted, err := r.assignRoom(ctx)
		if err != nil {
			return err
		}
		demands := r.demands()
		if len(demands) == 0 && !adopted {
			break
		}
		more := len(demands) > maxLaunches
		demands = demands[:min(len(demands), maxLaunches)]
		r.noteRefill(demands)
		r.Launch(ctx, demands)
		if err := r.LeaseErr(); err != nil {
			return err
		}
		r.noteGrowth(demands)
		for _, d := range demands {
			history.Merge(d.Outcome)
			if d.Why.Retries > 0 || d.Why.Code != "" && round == maxRounds {
				r.backOff(slices.Collect(maps.Keys(d.Replicas)), d.Why)
			}
		}
		if err := r.ReadInventory(ctx); err != nil {
			return err
		}
		if err := r.scheduleWith(ctx, history); err != nil {
			return err
		}
		if more {
			r.RequeueAfter(0)
			break
		}
	}
	r.pace(history)
	if err := r.makeWay(ctx); err != nil {
		return err
	}
	return r.joinQueues(ctx)
}

func (r reconciler) noteGrowth(launched []*cycle.Demand) {
	for _, d := range launched {
		if requested, forPending := r.Plan.Requested[d.Pool]; forPending && d.Why.Code == "" {
			r.Status.NoteGrowth(d.Pool, requested, time.Now().UTC())
		}
	}
}

// awaitBatch lets the pods of one change gather before machines are bought, since they pack better together.
func (r reconciler) awaitBatch(ctx context.Context) error {
	if len(r.demands()) == 0 || !r.noteNewPods() {
		return nil
	}
	if err := r.Hold(ctx); err != nil { // or each message of a burst would start a worker on the same pods
		return err
	}
	generation, end := r.Cluster().Generation(), time.Now().Add(maxBatch)
	for quiet, grew := firstQuiet, true; grew && time.Now().Before(end); quiet = laterQuiet {
		if err := retry.Sleep(ctx, quiet); err != nil {
			return err
		}
		if err := r.Refresh(ctx); err != nil {
			return err
		}
		grew = r.noteNewPods()
	}
	return r.scheduleIfChanged(ctx, generation)
}

// confirmNeed confirms the view before a launch for a buffer, or for the pods of a deleted Node. Those rest on bound pods,
// which a lagging watch still shows after they have gone. A launch for a pending pod does not wait for that.
func (r reconciler) confirmNeed(ctx context.Context) error {
	inferred := false
	for _, where := range r.Plan.Placed {
		name := where.Pod.Spec.NodeName
		switch node := r.Cluster().Node(name); {
		case where.Demand < 0:
		case where.Pod.Buffer() != "", name != "" && (node == nil || node.DeletionTimestamp != nil):
			inferred = true
		case name == "":
			return nil
		}
	}
	if !inferred || len(r.demands()) == 0 {
		return nil
	}
	generation := r.Cluster().Generation()
	if err := r.Confirm(ctx); err != nil {
		return err
	}
	return r.scheduleIfChanged(ctx, generation)
}

// scheduleIfChanged plans again unless the view is still of a generation.
func (r reconciler) scheduleIfChanged(ctx context.Context, generation uint64) error {
	if r.Cluster().Generation() == generation {
		return nil
	}
	if err := r.ReadInventory(ctx); err != nil {
		return err
	}
	return r.schedule(ctx)
}

// noteNewPods reports whether a pod has become pending since the last call.
func (r reconciler) noteNewPods() (found bool) {
	before := r.batched
	r.batched = map[types.UID]bool{}
	for _, pod := range r.Cluster().Pending() {
		r.batched[pod.UID] = true
		found = found || !before[pod.UID]
	}
	return found
}

// demands returns the plan's launches, but for those whose pods are all backing off.
func (r reconciler) demands() (demands []*cycle.Demand) {
	isDue := func(d provisioning.Demand) bool {
		for shape := range d.Replicas {
			if !time.Now().Before(r.Status.Backoff[shape].RetryAt) {
				return true
			}
		}
		return false
	}
	for _, b := range r.Plan.Batches(isDue) {
		demands = append(demands, &cycle.Demand{Demand: b.Demand, Shares: b.Shares})
	}
	return demands
}

func (r reconciler) backOff(shapes []string, why state.Reason) {
	if why.RetryAt.IsZero() {
		why = why.WithBackoff()
	}
	slices.Sort(shapes)
	for _, shape := range slices.Compact(shapes) {
		if !time.Now().Before(r.Status.Backoff[shape].RetryAt) {
			r.Status.BackOff(shape, why, time.Now().UTC())
		}
	}
}

// pace keeps the next cycle from repeating at once a call that EC2 has refused outright, and forgets backoffs that have served.
func (r reconciler) pace(history provisioning.History) {
	waiting := map[string]bool{}
	for _, u := range slices.Concat(r.Plan.Unplaced, r.Plan.Unbuffered) {
		waiting[u.Pod.Shape] = true
		if len(history.Failed) > 0 {
			r.backOff([]string{u.Pod.Shape}, history.Pace(u.Reason, time.Now().UTC()))
		}
	}
	for _, d := range r.Plan.Demands {
		for shape := range d.Replicas {
			waiting[shape] = true
		}
	}
	for _, where := range r.Plan.Placed {
		if where.Machine != "" && r.Status.Backoff[where.Pod.Shape].Code == scheduling.NodeUnsuitable {
			waiting[where.Pod.Shape] = true // to see whether this machine is any better
		}
	}
	maps.DeleteFunc(r.Status.Backoff, func(shape string, why state.Reason) bool {
		if why.Code == BindingRefused { // the policy may only have refused us, or only some of the pods
			return !r.Cluster().HasOnlyUnbound(shape)
		}
		return !waiting[shape]
	})
	for _, why := range r.Status.Backoff {
		if time.Now().Before(why.RetryAt) {
			r.RequeueAt(why.RetryAt)
		}
	}
	if len(r.demands()) > 0 {
		r.RequeueAfter(cycle.RetryDelay)
	}
}

// makeWay ends standby machines whose room under a limit a pod needs. The versions of their claims guard it.
func (r reconciler) makeWay(ctx context.Context) error {
	i := slices.IndexFunc(r.Plan.Unplaced, func(u scheduling.Unplaced) bool { return u.Reason.InTheWay != nil })
	if i < 0 {
		return nil
	}
	if err := r.Hold(ctx); err != nil {
		return err
	}
	r.Config.GiveWay(r.Plan.Unplaced[i].Reason)
	r.RequeueAfter(cycle.RetryDelay)
	if err := r.Run.Commit(ctx, r.Config); err != nil && !errors.Is(err, store.ErrConflict) {
		return err
	}
	return r.ReadInventory(ctx)
}
