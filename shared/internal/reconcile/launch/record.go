package launch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// claimsPerCommit leaves room in a transaction for each claim's index entry, and for the requests of a shared launch.
const claimsPerCommit = 30

// record takes in calls that have ended, and gives each of their machines its claim.
func (p *provisioner) record(ctx context.Context, ended []*call) {
	var settled []*call
	for _, c := range ended {
		p.pace(c)
		if c.task != nil {
			c.task.answered(c.launch)
		}
		if c.launch.Result == nil {
			p.leaveOpen(ctx, c)
		} else if !c.launch.IsClosed() {
			settled = append(settled, c)
		}
	}
	for size := claimsPerCommit; len(settled) > 0; {
		switch err := p.recordPage(ctx, settled[:min(size, len(settled))], size); {
		case errors.Is(err, store.ErrTooLarge) && size > 1:
			size /= 2
		case err != nil:
			p.session.LogDeferred(ctx, err)
			p.session.RequeueWithBackoff(reconcile.Launches, settled[0].launch.ID)
			settled = settled[1:]
		}
		settled = slices.DeleteFunc(settled, func(c *call) bool { return c.launch.IsClosed() })
	}
}

func (p *provisioner) pace(c *call) {
	if failure, ok := errors.AsType[*compute.Failure](c.err); ok && failure.Cause == compute.Throttled {
		p.limiter.throttled()
	} else if c.err == nil {
		p.limiter.accepted()
	}
}

// leaveOpen has an unsettled launch tried again later, and shows its owners why they wait.
func (p *provisioner) leaveOpen(ctx context.Context, c *call) {
	p.session.RequeueAt(reconcile.Launches, c.launch.ID, c.launch.Due(time.Now()))
	if c.err != nil {
		p.session.LogDeferred(ctx, p.session.Update(ctx, ownersOf(c), func(tx *state.Txn) error {
			tx.NoteLaunchError(c.launch, c.err.Error())
			return nil
		}))
	}
}

func ownersOf(calls ...*call) (scope state.Scope) {
	for _, c := range calls {
		scope.Requests = append(scope.Requests, c.launch.RequestNames()...)
		scope.Pools = append(scope.Pools, c.launch.ClaimTemplate.Pool)
	}
	return scope
}

// recordPage is one transaction of the Record step, for up to size claims. It first
// assumes that no other worker has touched the launches, and that no Signal came early.
func (p *provisioner) recordPage(ctx context.Context, calls []*call, size int) error {
	var recorded []*state.Launch
	var waits []time.Duration
	var claims, tries int
	err := p.session.Update(ctx, ownersOf(calls...), func(tx *state.Txn) (err error) {
		indexes := map[string]*state.InstanceIndex{}
		tries++
		if tries > 1 {
			if indexes, err = p.reread(ctx, calls, size); err != nil {
				return err
			}
		}
		recorded, waits, claims = nil, nil, 0
		for _, c := range calls {
			if claims == size || len(recorded) > 0 && tx.Items() >= fullTransaction {
				break
			}
			l := *c.launch // a failed commit must leave the call's own as it was
			recorded = append(recorded, &l)
			if !l.IsClosed() {
				first := firstLaunches(tx, &l)
				tx.RecordLaunch(&l, size-claims, indexes)
				claims += l.Recorded - c.launch.Recorded
				waits = append(waits, timesToLaunch(first)...)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, l := range recorded {
		if l.IsClosed() && !calls[i].launch.IsClosed() {
			p.session.Log.InfoContext(ctx, "launch settled",
				"launch", l.ID, "fleet", l.Result.FleetID, "machines", l.Recorded, "failures", len(calls[i].launch.Result.Failures))
		}
		calls[i].launch = l
	}
	p.session.NoteLaunched(claims, waits)
	return nil
}

// reread reads the launches again, and the index entries of their next machines.
func (p *provisioner) reread(ctx context.Context, calls []*call, size int) (map[string]*state.InstanceIndex, error) {
	if err := reload(ctx, p.session.Run, calls...); err != nil {
		return nil, err
	}
	var ids []string
	for _, c := range calls {
		if !c.launch.IsClosed() {
			for _, instance := range c.launch.Unrecorded(size - len(ids)) {
				ids = append(ids, instance.ID)
			}
		}
	}
	return p.session.Store.InstanceIndexes(ctx, ids...)
}

// firstLaunches returns those of a launch's requests that have had no machine yet.
func firstLaunches(tx *state.Txn, l *state.Launch) (requests []*state.Request) {
	for _, name := range l.RequestNames() {
		if r := tx.Requests[name]; r != nil && r.FirstLaunch.IsZero() {
			requests = append(requests, r)
		}
	}
	return requests
}

func timesToLaunch(requests []*state.Request) (times []time.Duration) {
	for _, r := range requests {
		if !r.FirstLaunch.IsZero() {
			times = append(times, r.FirstLaunch.Sub(r.Created))
		}
	}
	return times
}
