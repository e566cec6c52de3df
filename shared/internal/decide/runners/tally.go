package runners

import (
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// waitingPhases are those of a runner that may still take a job, the furthest along first.
var waitingPhases = []state.RunnerPhase{state.RunnerIdle, state.RunnerLaunched, state.RunnerRequested}

// tally is a set's jobs and runners, counted by target. Repositories are in lowercase.
type tally struct {
	admit func(state.QueuedJob) admission
	// jobs has an entry for every target, and jobsOf divides it by repository. reruns holds the targets with a job of a later attempt.
	jobs   map[state.RunnerTarget]int
	jobsOf map[state.RunnerTarget]map[string]int
	reruns map[state.RunnerTarget]bool
	// waiting holds the runners that may still take any job of their target, the furthest along first.
	// pinned holds those that may take only one repository's.
	waiting map[state.RunnerTarget][]*state.Runner
	pinned  map[state.RunnerTarget]map[string][]*state.Runner
	// unmatched holds, for each runner that has taken an unknown job or may have, the time by which it did.
	unmatched map[state.RunnerTarget][]time.Time

	// running counts each repository's jobs that have a runner, and perRepository is the most that one may have.
	running       map[string]int
	perRepository int
	// scarce says why a target's machines cannot be launched, and failing holds the targets whose runners keep failing.
	scarce  map[state.RunnerTarget]state.Reason
	failing map[state.RunnerTarget]bool
}

// deferred reports whether a target's jobs come after all others, since room is of little use to them.
func (t tally) deferred(target state.RunnerTarget) bool {
	return t.scarce[target].Code != "" || t.failing[target]
}

func (s Set) tally() tally {
	t := tally{
		admit: s.admitter(), jobs: map[state.RunnerTarget]int{}, jobsOf: map[state.RunnerTarget]map[string]int{}, reruns: map[state.RunnerTarget]bool{},
		waiting: map[state.RunnerTarget][]*state.Runner{}, pinned: map[state.RunnerTarget]map[string][]*state.Runner{},
		unmatched: map[state.RunnerTarget][]time.Time{}, running: map[string]int{}, perRepository: s.perRepository(),
		scarce: map[state.RunnerTarget]state.Reason{}, failing: map[state.RunnerTarget]bool{},
	}
	for _, job := range s.Queued {
		target := t.admit(job).target
		t.note(target)
		t.jobs[target]++
		t.jobsOf[target][repositoryOf(&job)]++
		t.reruns[target] = t.reruns[target] || job.Rerun
		t.failing[target] = s.failing(target) != nil
	}
	for _, short := range s.Shortages {
		t.scarce[short.Target] = short.Reason
	}
	for _, phase := range waitingPhases {
		for _, r := range s.Runners {
			if r.Phase == phase {
				t.addWaiting(r)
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
		if r.Job != 0 && !r.Ended {
			t.running[strings.ToLower(r.Repository)]++
		}
	}
	return t
}

func (t tally) note(target state.RunnerTarget) {
	if t.jobsOf[target] == nil {
		t.jobs[target], t.jobsOf[target], t.pinned[target] = 0, map[string]int{}, map[string][]*state.Runner{}
	}
}

func (t tally) addWaiting(r *state.Runner) {
	t.note(r.Target)
	if r.Pinned != "" && r.Attempts > 0 {
		t.pinned[r.Target][r.Pinned] = append(t.pinned[r.Target][r.Pinned], r)
	} else {
		t.waiting[r.Target] = append(t.waiting[r.Target], r)
	}
	if r.Blocked {
		t.scarce[r.Target] = state.Reasonf(r.Waiting.Code, "request %s: %s", r.Request, r.Waiting.Message)
	}
}

func repositoryOf(job *state.QueuedJob) string { return strings.ToLower(job.Repository) }

// coverage says what a queued job is counted against. It is arithmetic, and no promise of which runner takes it.
type coverage struct {
	job *state.QueuedJob
	admission
	// rank counts the jobs of its repository that run, or that come before it.
	rank int
	// runner is the one that it waits for. Unmatched says that it has probably started.
	runner    *state.Runner
	unmatched bool
}

func (c coverage) missing() bool { return c.refusal.Code == "" && c.runner == nil && !c.unmatched }

// cover counts the queued jobs, in their turns, against what there is.
func (s Set) cover(t tally) []coverage {
	type queue struct {
		target     state.RunnerTarget
		repository string
	}
	covered, used := s.inTurns(t), map[queue]int{}
	take := func(q queue, runners []*state.Runner) *state.Runner {
		if used[q]++; used[q] > len(runners) {
			return nil
		}
		return runners[used[q]-1]
	}
	for i := range covered {
		c := &covered[i]
		repository := repositoryOf(c.job)
		if c.runner = take(queue{c.target, repository}, t.pinned[c.target][repository]); c.runner != nil {
			continue
		}
		// A runner cannot have taken a job that did not exist yet.
		if j := slices.IndexFunc(t.unmatched[c.target], c.job.Created.Before); j >= 0 {
			t.unmatched[c.target] = slices.Delete(t.unmatched[c.target], j, j+1)
			c.unmatched = true
		} else {
			c.runner = take(queue{target: c.target}, t.waiting[c.target])
		}
	}
	return covered
}
