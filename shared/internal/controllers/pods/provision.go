package pods

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/retry"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// A batch closes once no pod has come for firstQuiet or, if it has grown, for laterQuiet, and at the latest after maxBatch.
	firstQuiet = 250 * time.Millisecond
	laterQuiet = time.Second
	maxBatch   = 10 * time.Second
	// maxRounds is how often one pass plans again around what EC2 has refused.
	maxRounds = 3
)

// schedule plans for the pending pods, and for those of the machines that are ending.
func (p *pass) schedule(ctx context.Context) error {
	return p.scheduleWith(ctx, provisioning.History{})
}

func (p *pass) scheduleWith(ctx context.Context, history provisioning.History) error {
	in := scheduling.Input{Cluster: p.cluster(), Machines: p.machines(p.isRoom), Leaving: map[string]bool{}, History: history}
	in.Held = drain.Held(in.Cluster, p.claims, time.Now())
	for _, n := range p.nodesWhere(isEnding) {
		in.Leaving[n.Name] = true
	}
	if len(in.Leaving)+len(in.Cluster.Pending())+len(in.Cluster.Orphans()) == 0 {
		p.plan = scheduling.Plan{}
		return nil
	}
	planner, err := p.run.Planner(ctx, p.tx.Catalog())
	if err != nil {
		return err
	}
	for _, c := range p.standbys(p.tx) {
		in.Machines = append(in.Machines, scheduling.MachineOf(c))
	}
	p.tx.Now = time.Now().UTC()
	p.plan = scheduling.Schedule(planner, p.tx, in)
	return p.tx.Err()
}

// provision carries out the plan, and leaves one in which each pod has the machine that it got.
func (p *pass) provision(ctx context.Context) error {
	p.retryUnsuitableAfterEdit()
	if err := p.awaitBatch(ctx); err != nil {
		return err
	}
	var history provisioning.History
	for round := 1; round <= maxRounds; round++ {
		adopted, err := p.assignRoom(ctx)
		if err != nil {
			return err
		}
		demands := p.demands()
		if len(demands) == 0 && !adopted {
			break
		}
		p.launch(ctx, demands)
		for _, d := range demands {
			history.Merge(d.history)
			if d.why.Retries > 0 || d.why.Code != "" && round == maxRounds {
				p.backOff(slices.Collect(maps.Keys(d.Replicas)), d.why)
			}
		}
		if err := p.readInventory(ctx); err != nil {
			return err
		}
		if err := p.scheduleWith(ctx, history); err != nil {
			return err
		}
	}
	p.pace(history)
	if err := p.makeWay(ctx); err != nil {
		return err
	}
	return p.joinQueues(ctx)
}

// awaitBatch lets the pods of one change gather before machines are bought, since they pack better together.
func (p *pass) awaitBatch(ctx context.Context) error {
	if len(p.demands()) == 0 || !p.noteNewPods() {
		return nil
	}
	generation, end := p.cluster().Generation(), time.Now().Add(maxBatch)
	for quiet, grew := firstQuiet, true; grew && time.Now().Before(end); quiet = laterQuiet {
		if err := retry.Sleep(ctx, quiet); err != nil {
			return err
		}
		if err := p.sync(ctx); err != nil {
			return err
		}
		grew = p.noteNewPods()
	}
	if p.cluster().Generation() == generation {
		return nil
	}
	if err := p.readInventory(ctx); err != nil {
		return err
	}
	return p.schedule(ctx)
}

// noteNewPods reports whether a pod has become pending since the last call.
func (p *pass) noteNewPods() (found bool) {
	before := p.batched
	p.batched = map[types.UID]bool{}
	for _, pod := range p.cluster().Pending() {
		p.batched[pod.UID] = true
		found = found || !before[pod.UID]
	}
	return found
}

// demands returns the plan's launches, but for those whose pods are all backing off.
func (p *pass) demands() (demands []*demand) {
	for _, d := range p.plan.Demands {
		for shape := range d.Replicas {
			if !time.Now().Before(p.status.Backoff[shape].RetryAt) {
				demands = append(demands, &demand{Demand: d, pass: p})
				break
			}
		}
	}
	return demands
}

func (p *pass) backOff(shapes []string, why state.Reason) {
	if why.RetryAt.IsZero() {
		why = why.WithBackoff()
	}
	slices.Sort(shapes)
	for _, shape := range slices.Compact(shapes) {
		if !time.Now().Before(p.status.Backoff[shape].RetryAt) {
			p.status.BackOff(shape, why, time.Now().UTC())
		}
	}
}

// pace keeps the next pass from repeating at once a call that EC2 has refused outright, and forgets backoffs that have served.
func (p *pass) pace(history provisioning.History) {
	waiting := map[string]bool{}
	for _, u := range p.plan.Unplaced {
		waiting[u.Pod.Shape] = true
		if len(history.Failed) > 0 {
			p.backOff([]string{u.Pod.Shape}, history.Pace(u.Reason, time.Now().UTC()))
		}
	}
	for _, d := range p.plan.Demands {
		for shape := range d.Replicas {
			waiting[shape] = true
		}
	}
	for _, where := range p.plan.Placed {
		if where.Machine != "" && p.status.Backoff[where.Pod.Shape].Code == NodeUnsuitable {
			waiting[where.Pod.Shape] = true // to see whether this machine is any better
		}
	}
	maps.DeleteFunc(p.status.Backoff, func(shape string, _ state.Reason) bool { return !waiting[shape] })
	for _, why := range p.status.Backoff {
		if time.Now().Before(why.RetryAt) {
			p.lookAgainAt(why.RetryAt)
		}
	}
	if len(p.demands()) > 0 {
		p.lookAgainIn(retryDelay)
	}
}

// makeWay ends standby machines whose room under a limit a pod needs. The versions of their claims guard it.
func (p *pass) makeWay(ctx context.Context) error {
	i := slices.IndexFunc(p.plan.Unplaced, func(u scheduling.Unplaced) bool { return u.Reason.InTheWay != nil })
	if i < 0 {
		return nil
	}
	p.tx.GiveWay(p.plan.Unplaced[i].Reason)
	p.lookAgainIn(retryDelay)
	if err := p.run.Commit(ctx, p.tx); err != nil && !errors.Is(err, store.ErrConflict) {
		return err
	}
	return p.readInventory(ctx)
}
