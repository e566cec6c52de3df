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

// goal plans the next launch from the desk's books. It returns neither a launch nor a reason once nothing more is wanted.
type goal func(*provisioning.Planner, provisioning.Tried) (*state.Launch, state.Wait, error)

// pursue launches until a goal is met, or says why it cannot be now.
func (d *desk) pursue(ctx context.Context, next goal) (state.Wait, error) {
	attempts := attempts{Tried: provisioning.Tried{Failed: map[provisioning.Route]compute.Failure{}}}
	for !reconcile.Hurried(ctx) {
		planner, err := d.catalog.Planner(ctx, d.run.Store, d.run.Deployment, d.books.Catalog)
		if err != nil {
			return state.Wait{}, err
		}
		l, why, err := next(planner, attempts.Tried)
		if l == nil {
			if len(attempts.Failed) > 0 && why.Reason != "" {
				why.Until = d.books.Now.Add(afterFailure)
			}
			return why, err
		}
		route, call := provisioning.Route{Pool: l.Origin.Pool, Capacity: l.CapacityType()}, l.Call
		out, err := d.launcher.Start(ctx, d.run, d.books, l)
		if err != nil && !errors.Is(err, launch.ErrUnsettled) {
			return state.Wait{}, err
		}
		if out.Books != d.books {
			d.books = nil
		}
		if err := d.read(ctx); err != nil {
			return state.Wait{}, err
		}
		if out.Books == nil || len(out.Machines) >= call.Count {
			continue // filled, closed by another worker, or still open, which keeps its owners from wanting more
		}
		if failure, giveUp := attempts.learn(route, call, out.Result); giveUp {
			why = provisioning.Refused(failure)
			why.Until = d.books.Now.Add(d.run.Backoff())
			return why, nil
		}
	}
	return state.Wait{}, nil
}

const (
	// afterFailure spaces out launches that EC2 refuses for a cause that a person must fix.
	afterFailure = 30 * time.Second
	// patience is how many calls in a row may launch nothing in one invocation.
	patience = 6
	// An all-or-nothing call tries one type in one zone, so it takes more of them.
	allOrNothingPatience = 30
)

// attempts is what the short launches toward one goal have shown.
type attempts struct {
	provisioning.Tried
	fruitless int
}

// learn takes in a launch that fell short, and says whether to stop for now, and why.
func (a *attempts) learn(route provisioning.Route, call compute.Call, result compute.Result) (failure compute.Failure, giveUp bool) {
	failure = decisive(result.Failures)
	if a.fruitless++; len(result.Machines) > 0 {
		a.fruitless = 0
	}
	switch failure.Cause {
	case compute.Throttled, compute.ProfileNotVisible:
		return failure, true
	case compute.TemplateMissing:
		return failure, a.fruitless > 1 // the next launch makes it again
	case compute.Shortage, compute.SubnetFull, compute.SpotNotEnabled:
		// These are stored, so the next plan goes elsewhere.
		if route.Capacity == compute.Spot && failure.Cause == compute.Shortage && (!call.AllOrNothing || a.fruitless >= patience) {
			a.SpotLast = true
		}
	default:
		if len(result.Machines) == 0 || failure.Cause == compute.Quota {
			a.Failed[route] = failure
		}
	}
	if call.AllOrNothing {
		return failure, a.fruitless >= allOrNothingPatience
	}
	return failure, a.fruitless >= patience
}

// decisive picks the failure that says most about what to do next.
func decisive(failures []compute.Failure) compute.Failure {
	for _, cause := range []compute.Cause{
		compute.Throttled, compute.TemplateMissing, compute.ProfileNotVisible, compute.SpotNotEnabled, compute.Quota, compute.Shortage, compute.SubnetFull,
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
