package capacity

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/fleet"
	"github.com/fleetwright/fleetwright/shared/internal/launch"
	"github.com/fleetwright/fleetwright/shared/internal/plan"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/work"
)

// goal plans the next launch from the desk's books. It returns neither a launch nor a reason once nothing more is wanted.
type goal func(*plan.Planner, plan.Tried) (*state.Launch, state.Wait, error)

// pursue launches until a goal is met, or says why it cannot be now.
func (d *desk) pursue(ctx context.Context, next goal) (state.Wait, error) {
	attempts := attempts{Tried: plan.Tried{Failed: map[plan.Route]fleet.Failure{}}}
	for !work.Hurried(ctx) {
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
		route, call := plan.Route{Pool: l.Origin.Pool, Capacity: l.CapacityType()}, l.Call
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
			why = plan.Refused(failure)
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
	plan.Tried
	fruitless int
}

// learn takes in a launch that fell short, and says whether to stop for now, and why.
func (a *attempts) learn(route plan.Route, call fleet.Call, result fleet.Result) (failure fleet.Failure, giveUp bool) {
	failure = decisive(result.Failures)
	if a.fruitless++; len(result.Machines) > 0 {
		a.fruitless = 0
	}
	switch failure.Cause {
	case fleet.Throttled, fleet.ProfileNotVisible:
		return failure, true
	case fleet.TemplateMissing:
		return failure, a.fruitless > 1 // the next launch makes it again
	case fleet.Shortage, fleet.SubnetFull, fleet.SpotNotEnabled:
		// These are stored, so the next plan goes elsewhere.
		if route.Capacity == fleet.Spot && failure.Cause == fleet.Shortage && (!call.AllOrNothing || a.fruitless >= patience) {
			a.SpotLast = true
		}
	default:
		if len(result.Machines) == 0 || failure.Cause == fleet.Quota {
			a.Failed[route] = failure
		}
	}
	if call.AllOrNothing {
		return failure, a.fruitless >= allOrNothingPatience
	}
	return failure, a.fruitless >= patience
}

// decisive picks the failure that says most about what to do next.
func decisive(failures []fleet.Failure) fleet.Failure {
	for _, cause := range []fleet.Cause{
		fleet.Throttled, fleet.TemplateMissing, fleet.ProfileNotVisible, fleet.SpotNotEnabled, fleet.Quota, fleet.Shortage, fleet.SubnetFull,
	} {
		if i := slices.IndexFunc(failures, func(f fleet.Failure) bool { return f.Cause == cause }); i >= 0 {
			return failures[i]
		}
	}
	if len(failures) > 0 {
		return failures[0]
	}
	return fleet.Failure{Cause: fleet.Other, Code: "no error", Message: "the fleet launched too few machines"}
}
