package runners

import (
	"cmp"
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

// waitingPhases are those of a runner that may still take a job, in the order in which they are given up.
var waitingPhases = []state.RunnerPhase{state.RunnerRequested, state.RunnerLaunched, state.RunnerIdle}

// Scale applies the timeouts, retires the runners that no queued job needs, and returns the requests for those that are missing.
func (s Set) Scale(budget *state.GitHubBudget) []api.Manifest {
	s.forgetFailuresIfEdited()
	s.applyTimeouts()
	t := s.tally()
	s.retireSurplus(t)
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

// tally is a set's jobs and runners, counted by target.
type tally struct {
	admit func(state.QueuedJob) admission
	jobs  map[state.RunnerTarget]int
	// waiting holds the runners that may still take a job, the furthest along first.
	waiting map[state.RunnerTarget][]*state.Runner
	// unmatched holds, for each runner that has taken an unknown job or may have, the time by which it did.
	unmatched map[state.RunnerTarget][]time.Time
}

func (s Set) tally() tally {
	t := tally{
		admit: s.admitter(), jobs: map[state.RunnerTarget]int{},
		waiting: map[state.RunnerTarget][]*state.Runner{}, unmatched: map[state.RunnerTarget][]time.Time{},
	}
	for _, job := range s.Queued {
		t.jobs[t.admit(job).target]++
	}
	for _, phase := range slices.Backward(waitingPhases) {
		for _, r := range s.Runners {
			if r.Phase == phase {
				t.waiting[r.Target] = append(t.waiting[r.Target], r)
			}
		}
	}
	for _, u := range s.Unmatched {
		t.unmatched[u.Target] = append(t.unmatched[u.Target], u.Since)
	}
	for _, r := range s.Runners {
		if r.Phase == state.RunnerDeregistering && r.Delivered && !r.Taken { // GitHub's answer will tell
			t.unmatched[r.Target] = append(t.unmatched[r.Target], r.Since)
		}
	}
	return t
}

func (s Set) retireSurplus(t tally) {
	for target, waiting := range t.waiting { // the order is free: targets do not affect one another
		keep := min(len(waiting), t.jobs[target])
		for _, r := range waiting[keep:] {
			s.retire(r, "")
		}
		t.waiting[target] = waiting[:keep]
	}
}

// coverage says what a queued job is counted against. It is arithmetic, and no promise of which runner takes it.
type coverage struct {
	job *state.QueuedJob
	admission
	// runner is the one that it waits for. Unmatched says that it has probably started.
	runner    *state.Runner
	unmatched bool
}

func (c coverage) missing() bool { return c.refusal.Code == "" && c.runner == nil && !c.unmatched }

// cover counts the queued jobs, oldest first, against what there is.
func (s Set) cover(t tally) []coverage {
	covered := make([]coverage, len(s.Queued))
	used := map[state.RunnerTarget]int{}
	for i := range s.Queued {
		c := coverage{job: &s.Queued[i], admission: t.admit(s.Queued[i])}
		// A runner cannot have taken a job that did not exist yet.
		if j := slices.IndexFunc(t.unmatched[c.target], c.job.Created.Before); j >= 0 {
			t.unmatched[c.target] = slices.Delete(t.unmatched[c.target], j, j+1)
			c.unmatched = true
		} else if n := used[c.target]; n < len(t.waiting[c.target]) {
			c.runner = t.waiting[c.target][n]
			used[c.target]++
		}
		covered[i] = c
	}
	return covered
}

func (s Set) requestMissing(t tally, budget *state.GitHubBudget) (requests []api.Manifest) {
	room, _ := s.room(budget)
	covered := s.cover(t)
	missing := map[state.RunnerTarget]int{}
	for _, c := range covered {
		if c.missing() {
			missing[c.target]++
		}
	}
	for _, c := range covered {
		if room <= 0 {
			break
		}
		if missing[c.target] == 0 || !s.mayRequest(t, c) {
			continue
		}
		if len(requests) == 0 && !s.takeBatch() {
			break
		}
		r := &state.Runner{Request: s.nextRequestName(c.job.ID), Target: c.target, Round: s.round(c.target), Spec: s.requestSpec(c.size)}
		r.Enter(state.RunnerRequested, s.Now)
		s.Runners = append(s.Runners, r)
		t.waiting[c.target] = append(t.waiting[c.target], r)
		c.job.Requested = true
		missing[c.target]--
		room--
		requests = append(requests, s.resend(r, s.request(r))...)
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

// room returns how many more runners the set may request now, and what bounds that.
func (s Set) room(budget *state.GitHubBudget) (int, state.Reason) {
	profile := s.Config.Profile(s.Profile)
	if profile == nil {
		return 0, state.Reason{}
	}
	if ready := s.Config.ProfileReadiness(profile); ready.Status != api.True {
		return 0, state.Reason{Code: ready.Reason, Message: ready.Message}
	}
	if s.Now.Before(budget.BlockedUntil) {
		return 0, rateLimited(budget)
	}
	// Machines are not bought faster than GitHub lets them be registered.
	most := cmp.Or(profile.Spec.MaxRunners, defaultMaxRunners)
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
