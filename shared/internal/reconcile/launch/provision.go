package launch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// NextFunc plans the next launch from the session's transaction. It returns neither a launch nor a reason once nothing more is needed.
type NextFunc func(*provisioning.Planner, provisioning.History) (*state.Launch, state.Reason, error)

// Provision launches until next has no more to plan, and returns why if something is still missing.
func (l *Launcher) Provision(ctx context.Context, s *reconcile.Session, next NextFunc) (state.Reason, error) {
	attempts := attempts{History: provisioning.History{Failed: map[provisioning.Route]compute.Failure{}}}
	for !reconcile.NearDeadline(ctx) {
		planner, err := s.Planner(ctx, s.Txn.Catalog)
		if err != nil {
			return state.Reason{}, err
		}
		launch, why, err := next(planner, attempts.History)
		if launch == nil {
			if len(attempts.Failed) > 0 && why.Code != "" {
				why.RetryAt = s.Txn.Now.Add(afterFailure)
			}
			return why, err
		}
		route, call := provisioning.Route{Pool: launch.ClaimTemplate.Pool, Capacity: launch.CapacityType()}, launch.Call
		out, err := l.start(ctx, s.Run, s.Txn, launch)
		if err != nil && !errors.Is(err, ErrUnsettled) {
			return state.Reason{}, err
		}
		if out.Txn != s.Txn {
			s.Txn = nil
		}
		if err := s.Load(ctx); err != nil {
			return state.Reason{}, err
		}
		if out.Txn == nil || len(out.Instances) >= call.Count {
			continue // filled, closed by another worker, or still open, which keeps its owners from wanting more
		}
		if failure, giveUp := attempts.record(route, call, out.Result); giveUp {
			why = provisioning.Refused(failure)
			why.RetryAt = s.Txn.Now.Add(s.Backoff())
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
	a.empty++
	if len(result.Instances) > 0 {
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
