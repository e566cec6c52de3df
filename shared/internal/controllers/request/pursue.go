package request

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/launch"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// nextLaunchFunc plans the next launch from the desk's books. It returns neither a launch nor a reason once nothing more is wanted.
type nextLaunchFunc func(*provisioning.Planner, provisioning.History) (*state.Launch, state.Reason, error)

// provision launches until a goal is met, or says why it cannot be now.
func (d *batch) provision(ctx context.Context, next nextLaunchFunc) (state.Reason, error) {
	attempts := attempts{History: provisioning.History{Failed: map[provisioning.Route]compute.Failure{}}}
	for !reconcile.NearDeadline(ctx) {
		planner, err := d.catalog.Planner(ctx, d.run.Store, d.run.Deployment, d.tx.Catalog)
		if err != nil {
			return state.Reason{}, err
		}
		l, why, err := next(planner, attempts.History)
		if l == nil {
			if len(attempts.Failed) > 0 && why.Code != "" {
				why.RetryAt = d.tx.Now.Add(afterFailure)
			}
			return why, err
		}
		route, call := provisioning.Route{Pool: l.ClaimTemplate.Pool, Capacity: l.CapacityType()}, l.Call
		out, err := d.launcher.Start(ctx, d.run, d.tx, l)
		if err != nil && !errors.Is(err, launch.ErrUnsettled) {
			return state.Reason{}, err
		}
		if out.Txn != d.tx {
			d.tx = nil
		}
		if err := d.read(ctx); err != nil {
			return state.Reason{}, err
		}
		if out.Txn == nil || len(out.Instances) >= call.Count {
			continue // filled, closed by another worker, or still open, which keeps its owners from wanting more
		}
		if failure, giveUp := attempts.record(route, call, out.Result); giveUp {
			why = provisioning.Refused(failure)
			why.RetryAt = d.tx.Now.Add(d.run.Backoff())
			return why, nil
		}
	}
	return state.Reason{}, nil
}

const (
	// afterFailure spaces out launches that EC2 refuses for a cause that a person must fix.
	afterFailure = 30 * time.Second
	// maxEmptyLaunches is how many calls in a row may launch nothing in one invocation.
	maxEmptyLaunches = 6
	// An all-or-nothing call tries one type in one zone, so it takes more of them.
	maxEmptyAllOrNothingLaunches = 30
)

// attempts is what the short launches toward one goal have shown.
type attempts struct {
	provisioning.History
	empty int
}

// record takes in a launch that fell short, and says whether to stop for now, and why.
func (a *attempts) record(route provisioning.Route, call compute.Call, result compute.Result) (failure compute.Failure, giveUp bool) {
	failure = primaryFailure(result.Failures)
	if a.empty++; len(result.Instances) > 0 {
		a.empty = 0
	}
	switch failure.Cause {
	case compute.Throttled, compute.ProfileNotVisible:
		return failure, true
	case compute.TemplateMissing:
		return failure, a.empty > 1 // the next launch makes it again
	case compute.InsufficientCapacity, compute.SubnetFull, compute.SpotNotEnabled:
		// These are stored, so the next plan goes elsewhere.
		if route.Capacity == compute.Spot && failure.Cause == compute.InsufficientCapacity && (!call.AllOrNothing || a.empty >= maxEmptyLaunches) {
			a.SpotLast = true
		}
	default:
		if len(result.Instances) == 0 || failure.Cause == compute.Quota {
			a.Failed[route] = failure
		}
	}
	if call.AllOrNothing {
		return failure, a.empty >= maxEmptyAllOrNothingLaunches
	}
	return failure, a.empty >= maxEmptyLaunches
}

// primaryFailure picks the failure that says most about what to do next.
func primaryFailure(failures []compute.Failure) compute.Failure {
	for _, cause := range []compute.Cause{
		compute.Throttled, compute.TemplateMissing, compute.ProfileNotVisible, compute.SpotNotEnabled, compute.Quota, compute.InsufficientCapacity, compute.SubnetFull,
	} {
		if i := slices.IndexFunc(failures, func(f compute.Failure) bool { return f.Cause == cause }); i >= 0 {
			return failures[i]
		}
	}
	if len(failures) > 0 {
		return failures[0]
	}
	return compute.Failure{Cause: compute.Other, Code: "no error", Message: "the fleet launched too few machines"}
}
