package runners

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// shortageLife is how long a target that has given up its room comes last. It outlasts EC2's unavailable offerings.
	shortageLife = 5 * time.Minute
	// pinRetry is how soon a runner is pinned again after GitHub has refused that.
	pinRetry = time.Hour
)

func (s Set) maxRunners() int {
	if spec := s.spec(); spec != nil && spec.MaxRunners > 0 {
		return spec.MaxRunners
	}
	return defaultMaxRunners
}

// perRepository is the most runners that one repository gets. A running job cannot be made to give way, so a tenth is kept for the others.
func (s Set) perRepository() int {
	if spec := s.spec(); spec != nil && len(spec.Repositories) == 1 && !strings.Contains(spec.Repositories[0], "*") {
		return s.maxRunners()
	}
	return s.maxRunners() - s.maxRunners()/10
}

// inTurns orders the queued jobs so that the repository with the fewest runners goes next, and within one the oldest job.
func (s Set) inTurns(t tally) []coverage {
	jobs := make([]coverage, len(s.Queued))
	for i := range s.Queued {
		jobs[i] = coverage{job: &s.Queued[i], admission: t.admit(s.Queued[i])}
	}
	ranks := maps.Clone(t.running)
	var ordered []coverage
	for _, late := range []bool{false, true} {
		from := len(ordered)
		for _, c := range jobs {
			if late == (c.refusal.Code != "" || t.deferred(c.target)) {
				c.rank = ranks[repositoryOf(c.job)]
				ranks[repositoryOf(c.job)]++
				ordered = append(ordered, c)
			}
		}
		slices.SortStableFunc(ordered[from:], func(a, b coverage) int { return cmp.Compare(a.rank, b.rank) })
	}
	return ordered
}

// makeRoom withdraws requests for machines that cannot be had, newest first, for a number of jobs that could run.
// Their room is free only once they are deleted, so maxRunners holds even if the machines turn up meanwhile.
func (s Set) makeRoom(t tally, jobs int) {
	for _, r := range s.Runners {
		if r.Phase == state.RunnerReleasing && !r.Taken {
			jobs--
		}
	}
	for _, r := range slices.Backward(s.Runners) {
		if why := t.scarce[r.Target]; jobs > 0 && r.Phase == state.RunnerRequested && why.Code != "" {
			s.Shortages = slices.DeleteFunc(s.Shortages, func(short state.Shortage) bool { return short.Target == r.Target })
			s.Shortages = append(s.Shortages, state.Shortage{Target: r.Target, Reason: why, Until: s.Now.Add(shortageLife)})
			s.retire(r, "")
			jobs--
		}
	}
}

// pinner returns a function that names the repository to register a target's next runner to, or "" for the whole organization.
//
// GitHub, and not the order of requests, decides which job an organization's runner gets. So while there are too few
// runners for the jobs of several repositories, each new one is registered to the repository whose turn it is.
// That would get around a runner group's rules, so a profile that names a group never does it.
func (s Set) pinner() func(state.RunnerTarget) string {
	var turns map[state.RunnerTarget][]string
	return func(target state.RunnerTarget) string {
		if spec := s.spec(); spec == nil || spec.Scope == api.RepositoryScope || spec.RunnerGroup != "" || s.Now.Before(s.PinAfter) {
			return ""
		}
		if turns == nil {
			turns = s.contendedTurns()
		}
		if len(turns[target]) == 0 {
			return ""
		}
		next := turns[target][0]
		turns[target] = turns[target][1:]
		return next
	}
}

// contendedTurns lists, for each target with too few runners for several repositories, those of the jobs that no registered runner will take.
func (s Set) contendedTurns() map[state.RunnerTarget][]string {
	t := s.tally()
	covered := s.cover(t)
	contended := map[state.RunnerTarget]bool{}
	for _, c := range covered {
		if len(t.jobsOf[c.target]) > 1 && (c.missing() || c.runner != nil && c.runner.Blocked) {
			contended[c.target] = true
		}
	}
	// The organization's registered runners are expected to go to the oldest jobs that have none of their own.
	unserved := map[*state.QueuedJob]bool{}
	for _, c := range covered {
		unserved[c.job] = contended[c.target] && (c.runner == nil || c.runner.Pinned == "" || c.runner.Attempts == 0)
	}
	registered := map[state.RunnerTarget]int{}
	for target, runners := range t.waiting {
		for _, r := range runners {
			registered[target] += min(r.Attempts, 1)
		}
	}
	for i := range s.Queued {
		if job, target := &s.Queued[i], t.admit(s.Queued[i]).target; unserved[job] && registered[target] > 0 {
			unserved[job] = false
			registered[target]--
		}
	}
	turns := map[state.RunnerTarget][]string{}
	for _, c := range covered {
		if unserved[c.job] {
			turns[c.target] = append(turns[c.target], repositoryOf(c.job))
		}
	}
	return turns
}
