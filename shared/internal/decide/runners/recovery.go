package runners

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// TakeChecks returns up to limit jobs to ask GitHub about, in case their webhooks were never sent, and notes that it has.
// Those that have gone unchecked for longest come first.
func (s Set) TakeChecks(limit int) (jobs []int64) {
	type candidate struct {
		job     int64
		last    time.Time
		checked *time.Time
	}
	var due []candidate
	consider := func(job int64, since time.Time, checked *time.Time, leastGap time.Duration) {
		// The gaps grow with the wait, so a backlog costs few calls.
		gap := min(max(s.Now.Sub(since)/3, leastGap), time.Hour)
		if last := cmp.Or(*checked, since); s.passed(last, gap) {
			due = append(due, candidate{job, last, checked})
		}
	}
	for i, f := range s.Followups {
		consider(f.Job, f.Since, &s.Followups[i].Checked, 30*time.Second)
	}
	for i, q := range s.Queued {
		consider(q.ID, q.Since, &s.Queued[i].Checked, 30*time.Second)
	}
	for _, r := range s.Runners {
		if r.Job != 0 && r.Completed.IsZero() { // as a rule its machine ends with it, so this is for one that hangs
			consider(r.Job, r.Since, &r.Checked, 10*time.Minute)
		}
	}
	slices.SortStableFunc(due, func(a, b candidate) int { return a.last.Compare(b.last) })
	for _, c := range due[:min(len(due), limit)] {
		*c.checked = s.Now
		jobs = append(jobs, c.job)
	}
	return jobs
}

// WantsRerun reports whether a job has failed because EC2 took its machine, in its run's first attempt.
func (s Set) WantsRerun(job *state.Job) bool {
	followed := slices.ContainsFunc(s.Followups, func(f state.Followup) bool { return f.Job == job.ID && f.Rerun })
	return followed && job.Conclusion == "failure" && job.RunAttempt == 1
}

// Unfollow stops asking GitHub about some jobs.
func (s Set) Unfollow(jobs ...int64) {
	s.Followups = slices.DeleteFunc(s.Followups, func(f state.Followup) bool { return slices.Contains(jobs, f.Job) })
}

// staleAfter is how long a job must have been queued before its run is read too.
const staleAfter = 5 * time.Minute

// MayBeOrphaned reports whether a job's run should be read. GitHub can leave a job queued after its run has ended, and no runner ever gets it.
func MayBeOrphaned(job state.JobReport, now time.Time) bool {
	return job.Phase == api.JobQueued && now.Sub(job.Created) >= staleAfter
}

// goneAfter is how old a job must be before GitHub's 404 is believed. Its API can lag behind its webhooks.
const goneAfter = 5 * time.Minute

// Gone returns the last report of a job that GitHub does not find, as after its run is deleted. It is false while that may be lag,
// and while the job's machine runs: GitHub gives the same answer once the app has lost the repository, and the job goes on.
func Gone(job state.JobReport, m state.RunnerMachine, now time.Time) (state.JobReport, bool) {
	running := m.ID != "" && m.Until.IsZero()
	job.Phase, job.Conclusion, job.Completed = api.JobCompleted, "unknown", now
	return job, !running && now.Sub(job.Created) >= goneAfter
}

// Unsettled reports whether the set waits for something that a lost webhook or message could hold up.
func (s Set) Unsettled() bool {
	justEnded := slices.ContainsFunc(s.Followups, func(f state.Followup) bool { return !s.passed(f.Since, time.Minute) })
	return justEnded || len(s.Queued)+len(s.Unmatched)+len(s.Finished) > 0 ||
		s.find(func(r *state.Runner) bool { return r.Phase != state.RunnerBusy }) != nil
}

// Overdue reports whether a runner's request should be read although no event has named it.
func (s Set) Overdue(r *state.Runner) bool {
	switch r.Phase {
	case state.RunnerDeregistering: // its machine may have signalled busy, and should then not be removed
		return !s.Now.Before(r.CallAt)
	case state.RunnerRemoved:
		return s.passed(r.Since, removedUnready)
	case state.RunnerReleasing: // no event says that a request without a machine has ended
		return r.Machine.ID == "" || !s.Now.Before(r.ResendAt)
	}
	return r.Spec != nil && !s.Now.Before(r.ResendAt)
}
