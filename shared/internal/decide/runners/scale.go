package runners

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// unmatchedLife is how long a runner that took an unknown job stands in for a queued one. Failed deliveries are read well within it.
	unmatchedLife = 3 * time.Minute
	// exitTimeout is how long a machine has to end itself after its job.
	exitTimeout = 2 * time.Minute
	// deregisterTimeout bounds the tries to remove a runner that cannot be working. GitHub drops it after a day in any case.
	deregisterTimeout = 30 * time.Minute
	// followupLife is more than the five days that a run can go on for.
	followupLife = 6 * 24 * time.Hour

	// A matrix's webhooks come one by one, and EC2 throttles CreateFleet. So after batchBurst
	// batches of requests, a set spaces them out, and each batch shares a launch.
	batchBurst = 4
	// BatchEvery is that spacing.
	BatchEvery = time.Second
)

// Scale applies the timeouts, retires the runners that no queued job needs, and returns the requests for those that are missing.
func (s Set) Scale(budget *state.GitHubBudget) []api.Manifest {
	s.forgetFailuresIfEdited()
	s.applyTimeouts()
	s.retireSurplus(s.tally())
	t := s.tally()
	s.Failures = slices.DeleteFunc(s.Failures, func(f *state.RunnerFailures) bool { return t.jobs[f.Target] == 0 })
	return s.requestMissing(t, budget)
}

func (s Set) applyTimeouts() {
	s.Queued = slices.DeleteFunc(s.Queued, func(q state.QueuedJob) bool { return s.passed(q.Since, QueueLife+time.Hour) })
	s.Followups = slices.DeleteFunc(s.Followups, func(f state.Followup) bool { return s.passed(f.Since, followupLife) })
	expired := func(u state.Unmatched) bool { return s.passed(u.Since, unmatchedLife) }
	for _, u := range s.Unmatched {
		if expired(u) {
			s.countFailure(u.Target, u.Round, u.Failure)
		}
	}
	s.Unmatched = slices.DeleteFunc(s.Unmatched, expired)
	s.Shortages = slices.DeleteFunc(s.Shortages, func(short state.Shortage) bool { return !s.Now.Before(short.Until) })

	for _, r := range s.Runners {
		switch {
		case unregistered(r) && s.passed(r.FirstLaunch, registerTimeout):
			s.retire(r, fmt.Sprintf("request %s had no registered machine %s after its launch: %s", r.Request, registerTimeout, r.Waiting.Message))
		case r.Phase == state.RunnerIdle && s.passed(r.Since, idleTimeout):
			s.retire(r, fmt.Sprintf("%s took no job in %s: check its boot log, and that the runner group admits the repository", r.Machine.ID, idleTimeout))
		case r.Phase == state.RunnerBusy && s.passed(r.Completed, exitTimeout):
			s.retire(r, "")
		case r.Phase == state.RunnerDeregistering && (r.Ended || !r.Delivered) && s.passed(r.Since, deregisterTimeout):
			r.Enter(state.RunnerReleasing, s.Now)
		}
	}
}

func unregistered(r *state.Runner) bool {
	return r.Phase == state.RunnerRequested || r.Phase == state.RunnerLaunched
}

// retireSurplus keeps, for each target, the runners that are furthest along.
func (s Set) retireSurplus(t tally) {
	for target, jobs := range t.jobs { // the order is free: targets do not affect one another
		for repository, runners := range t.pinned[target] {
			keep := min(len(runners), t.jobsOf[target][repository])
			s.retireAll(runners[keep:])
			jobs -= keep
		}
		s.retireAll(t.waiting[target][min(len(t.waiting[target]), jobs):])
	}
}

func (s Set) retireAll(runners []*state.Runner) {
	for _, r := range runners {
		s.retire(r, "")
	}
}

func (s Set) requestMissing(t tally, budget *state.GitHubBudget) (requests []api.Manifest) {
	room, _ := s.room(budget)
	covered := s.cover(t)
	missing, crowdedOut := map[state.RunnerTarget]int{}, 0
	for _, c := range covered {
		if c.missing() {
			missing[c.target]++
		}
	}
	for _, c := range covered {
		if missing[c.target] == 0 || c.rank >= t.perRepository || !s.mayRequest(t, c) {
			continue
		}
		if room <= 0 {
			if !t.deferred(c.target) {
				crowdedOut++
			}
			continue
		}
		if len(requests) == 0 && !s.takeBatch() {
			break
		}
		// Any of a target's runners may get a rerun, so all are on-demand while one is queued.
		spec := s.requestSpec(c.machine, t.reruns[c.target])
		r := &state.Runner{Request: s.nextRequestName(c.job), Target: c.target, Round: s.round(c.target), Spec: spec}
		r.Enter(state.RunnerRequested, s.Now)
		s.Runners = append(s.Runners, r)
		t.waiting[c.target] = append(t.waiting[c.target], r)
		c.job.Requested = true
		missing[c.target]--
		room--
		requests = append(requests, s.resend(r, s.request(r))...)
	}
	if s.paused(budget).Code == "" {
		s.makeRoom(t, crowdedOut)
	}
	return requests
}

// takeBatch reports whether requests may be sent now. If not, it sets WakeAt.
func (s Set) takeBatch() bool {
	if s.PacedUntil.Sub(s.Now) > (batchBurst-1)*BatchEvery {
		if !s.WakeAt.After(s.Now) {
			s.WakeAt = s.Now.Add(BatchEvery)
		}
		return false
	}
	if s.PacedUntil.Before(s.Now) {
		s.PacedUntil = s.Now
	}
	s.PacedUntil = s.PacedUntil.Add(BatchEvery)
	return true
}

// mayRequest reports whether a job may cause a request, given that its target is short of runners.
func (s Set) mayRequest(t tally, c coverage) bool {
	f := s.failing(c.target)
	if f == nil {
		return c.missing()
	}
	return !c.job.Requested || len(t.waiting[c.target]) == 0 && !s.Now.Before(f.Resume)
}

// paused says why the set may request nothing at all.
func (s Set) paused(budget *state.GitHubBudget) state.Reason {
	profile := s.Config.Profile(s.Profile)
	if profile == nil {
		return state.Reason{Code: profileNotFound}
	}
	if ready := s.Config.ProfileReadiness(profile); ready.Status != api.True {
		return state.Reason{Code: ready.Reason, Message: ready.Message}
	}
	if s.Now.Before(budget.BlockedUntil) {
		return rateLimited(budget)
	}
	return state.Reason{}
}

// room returns how many more runners the set may request now, and what bounds that.
func (s Set) room(budget *state.GitHubBudget) (int, state.Reason) {
	if why := s.paused(budget); why.Code != "" {
		return 0, why
	}
	// Machines are not bought faster than GitHub lets them be registered.
	most := s.maxRunners()
	runners, registrations := most, callsPerWindow
	for _, r := range s.Runners {
		if !r.Ended || !r.Taken { // the request of one that took no job may yet replace its machine
			runners--
		}
		if unregistered(r) {
			registrations--
		}
	}
	if runners <= registrations {
		return runners, state.Reasonf("MaxRunners", "profile %q has its %d runners: wait for a job to end, or raise spec.maxRunners", s.Profile, most)
	}
	return registrations, state.Reasonf("Paced", "%d runners ahead of it wait for a machine or for their registration", callsPerWindow)
}

func rateLimited(budget *state.GitHubBudget) state.Reason {
	return state.Reasonf("RateLimited", "GitHub has asked for no calls until %s", budget.BlockedUntil.UTC().Format(time.RFC3339))
}
