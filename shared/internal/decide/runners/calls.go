package runners

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// GitHub allows an endpoint 180 writes a minute, and 10,000 registrations an hour. The window
	// is longer than a minute because a call reaches GitHub a little after it is counted.
	callsPerWindow = 170
	window         = 70 * time.Second
	// maxCalls is how many of each kind are made at once. Their secrets fit in one transaction.
	maxCalls = 20
	// callLease outlasts the function's timeout, so that no two workers make a runner's call at once.
	callLease = 70 * time.Second
	// busyRetry is the wait before GitHub is asked again to remove a runner that it thinks is busy.
	busyRetry = time.Minute
)

var callBackoff = backoff.Policy{Base: 2 * time.Second, Cap: time.Minute}

// Call is a registration or a deregistration that a worker has the lease on. It holds the runner as it then was.
type Call struct{ state.Runner }

// Registers reports whether the call is a registration.
func (c Call) Registers() bool { return c.Phase == state.RunnerLaunched }

// Where returns the call's target, with the scope that the runner is registered in.
func (c Call) Where() state.RunnerTarget {
	c.Target.Scope = cmp.Or(c.Pinned, c.Target.Scope)
	return c.Target
}

// TakeCalls leases the calls that are due and that the budget allows. They may be made once the set and the budget are stored.
func (s Set) TakeCalls(budget *state.GitHubBudget) []Call {
	if s.Now.Before(budget.BlockedUntil) {
		return nil
	}
	return slices.Concat(s.takeCalls(state.RunnerLaunched, &budget.Registrations), s.takeCalls(state.RunnerDeregistering, &budget.Deregistrations))
}

func (s Set) takeCalls(phase state.RunnerPhase, log *state.CallWindow) (calls []Call) {
	recent := slices.DeleteFunc(slices.Clone(*log), func(c state.CallCount) bool { return s.passed(c.At, window) })
	room := callsPerWindow
	for _, c := range recent {
		room -= c.Calls
	}
	pin := s.pinner()
	for _, r := range s.Runners {
		if r.Phase != phase || s.Now.Before(r.CallAt) || len(calls) >= min(room, maxCalls) {
			continue
		}
		r.CallAt = s.Now.Add(callLease)
		if phase == state.RunnerLaunched {
			if r.Attempts == 0 { // an earlier attempt may have registered it where it is
				r.Pinned = pin(r.Target)
			}
			r.Attempts++
		}
		calls = append(calls, Call{*r})
	}
	if len(calls) > 0 {
		*log = slices.Concat(recent, state.CallWindow{{At: s.Now, Calls: len(calls)}})
	}
	return calls
}

// Answer is the kind of reply that a call got.
type Answer int

// The answers.
const (
	// NoAnswer leaves it open whether the call took effect.
	NoAnswer Answer = iota
	Succeeded
	// RateLimited and Refused calls took no effect. Only the first is sure to pass by itself.
	RateLimited
	Refused
	// Conflict means that the name is registered already, or that the runner to remove is busy.
	Conflict
	// NotFound means that there is no runner to remove.
	NotFound
)

// Result is what became of a Call.
type Result struct {
	Call   Call
	Answer Answer
	// Problem says, with the way out, why it did not succeed.
	Problem string
	// RetryAt is set if it was RateLimited, and RunnerID if it registered a runner.
	RetryAt  time.Time
	RunnerID int64
}

// Finish applies a call's result. It reports whether the machine's secret must be stored in the same transaction as the set.
func (s Set) Finish(result Result, budget *state.GitHubBudget) (deliver bool) {
	if result.RetryAt.After(budget.BlockedUntil) {
		budget.BlockedUntil = result.RetryAt
	}
	r := s.Runner(result.Call.Request)
	if r == nil || !r.CallAt.Equal(result.Call.CallAt) {
		return false // the result is stored already, or the lease has been lost
	}
	r.CallAt = time.Time{}
	if result.Call.Registers() {
		return s.finishRegistration(r, result)
	}
	s.finishDeregistration(r, result)
	return false
}

func (s Set) finishRegistration(r *state.Runner, result Result) (deliver bool) {
	r.RunnerID = result.RunnerID
	if result.Answer == RateLimited || result.Answer == Refused {
		r.Attempts--
	}
	if r.Phase != state.RunnerLaunched {
		return false // it was retired during the call
	}
	switch result.Answer {
	case Succeeded:
		r.Delivered = true
		r.Enter(state.RunnerIdle, s.Now)
		return true
	case Conflict:
		// A secret cannot be fetched again, and no machine is ever minted a second one.
		s.retire(r, fmt.Sprintf("GitHub registered %s, and its reply was lost", r.Machine.ID))
	case Refused:
		if r.Pinned != "" && r.Attempts == 0 { // the app may manage only the organization's runners, so it joins those
			s.PinAfter = s.Now.Add(pinRetry)
		} else {
			s.retire(r, result.Problem)
		}
	default:
		s.retryCall(r, result)
	}
	return false
}

func (s Set) finishDeregistration(r *state.Runner, result Result) {
	if r.Phase != state.RunnerDeregistering {
		return
	}
	switch result.Answer {
	case Succeeded, NotFound:
		// GitHub removes a runner by itself once it has run its job.
		if result.Answer == NotFound && r.Delivered {
			s.noteTaken(r)
		}
		if !r.Taken {
			s.countFailure(r.Target, r.Round, r.Failure)
		}
		if r.Delivered && !r.Ended && r.Completed.IsZero() {
			r.Enter(state.RunnerRemoved, s.Now)
		} else {
			r.Enter(state.RunnerReleasing, s.Now)
		}
	case Conflict:
		r.Failure = ""
		s.noteTaken(r)
		r.CallAt = s.Now.Add(busyRetry)
		if !r.Ended {
			r.Enter(state.RunnerBusy, s.Now)
		}
	default:
		s.retryCall(r, result)
	}
}

// noteTaken notes that a runner has had a job. If no webhook has said which, it may be one that still looks queued.
func (s Set) noteTaken(r *state.Runner) {
	if !r.Taken {
		u := state.Unmatched{Target: r.Target, Machine: r.Machine, Since: s.Now, Round: r.Round, Interrupted: r.Interrupted, Failure: r.Failure}
		s.Unmatched = append(s.Unmatched, u)
	}
	r.Taken = true
}

func (s Set) retryCall(r *state.Runner, result Result) {
	r.CallAt = s.Now.Add(callBackoff.Delay(r.Waiting.Retries, r.Request))
	r.Waiting = state.Reason{Code: "GitHubUnavailable", Message: result.Problem, Retries: r.Waiting.Retries + 1}
}
