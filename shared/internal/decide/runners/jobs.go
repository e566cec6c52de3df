package runners

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// MaxQueued keeps a RunnerSet within one item of the table.
const MaxQueued = 5000

// progress orders the phases. A job can move between Waiting and Queued either way.
var progress = map[api.JobPhase]int{api.JobWaiting: 1, api.JobQueued: 1, api.JobRunning: 2, api.JobCompleted: 3}

// NeedsVerifying reports whether only GitHub can say where a job stands. An approval gate sends
// queued, waiting and queued again, in any order, so between those two the later webhook is not the truth.
func NeedsVerifying(job *state.Job, report state.JobReport) bool {
	if job.Phase == api.JobCompleted || progress[report.Phase] < progress[job.Phase] {
		return false
	}
	return report.Unverified || report.Phase != job.Phase && progress[report.Phase] == progress[job.Phase]
}

// UpdateJob applies a report that needs no verifying, or that has been verified. A job never moves back.
func UpdateJob(job *state.Job, report state.JobReport) {
	if job.Phase == api.JobCompleted || progress[report.Phase] < progress[job.Phase] {
		return
	}
	report.Unverified = false
	report.RunnerName = cmp.Or(report.RunnerName, job.RunnerName)
	report.Created = cmp.Or(report.Created, job.Created)
	if report.Phase == api.JobRunning || report.Phase == api.JobCompleted { // an edit of the profiles no longer moves it
		report.Profile = cmp.Or(job.Profile, report.Profile)
	}
	job.JobReport = report
	switch _, err := runnerlabel.Parse(job.Labels); {
	case job.Phase != api.JobQueued:
		job.Refusal = state.Reason{}
	case err != nil:
		job.Refusal = state.Reason{Code: invalidLabel, Message: err.Error()}
	case ProfileOf(report) == "":
		job.Refusal = state.Reasonf(profileNotFound, "no RunnerProfile has its labels any more: add them to one, or change runs-on")
	}
}

// Holds reports whether a set has a job, or the runner that took it. A runner can take a job of another profile, or of none.
func Holds(set *state.RunnerSet, job state.JobReport) bool {
	named := func(m state.RunnerMachine) bool { return m.ID != "" && m.ID == job.RunnerName }
	return slices.ContainsFunc(set.Queued, func(q state.QueuedJob) bool { return q.ID == job.ID }) ||
		slices.ContainsFunc(set.Followups, func(f state.Followup) bool { return f.Job == job.ID }) ||
		slices.ContainsFunc(set.Runners, func(r *state.Runner) bool { return named(r.Machine) }) ||
		slices.ContainsFunc(set.Unmatched, func(u state.Unmatched) bool { return named(u.Machine) })
}

// Track brings the set in line with a job, which need not be its profile's.
func (s Set) Track(job *state.Job) {
	own := ProfileOf(job.JobReport) == s.Profile
	if job.Phase == api.JobQueued && own {
		s.enqueue(job)
		return
	}
	s.Queued = slices.DeleteFunc(s.Queued, func(q state.QueuedJob) bool { return q.ID == job.ID })
	held := job.RunnerName != "" && s.match(job)
	switch {
	case job.Phase == api.JobCompleted && !s.WantsRerun(job):
		s.Unfollow(job.ID)
	case job.Phase == api.JobRunning && own && !held:
		// Its runner is somebody else's, or is forgotten already. Nothing else would notice its end, if that webhook is lost.
		s.follow(job.ID, false)
	}
}

func (s Set) enqueue(job *state.Job) {
	if slices.ContainsFunc(s.Queued, func(q state.QueuedJob) bool { return q.ID == job.ID }) {
		job.Refusal = state.Reason{}
		return
	}
	queued := state.QueuedJob{
		ID: job.ID, Installation: job.Installation, Repository: job.Repository, Public: job.Public,
		Created: job.Created, Rerun: job.RunAttempt > 1, Since: s.Now,
	}
	admitted := s.admit(queued, job.Labels)
	queued.Label, job.Refusal = admitted.target.Label, admitted.refusal
	if job.Refusal.Code == "" && len(s.Queued) >= MaxQueued {
		job.Refusal = state.Reasonf("QueueFull", "profile %q has %d queued jobs already; polling finds this one again later", s.Profile, MaxQueued)
	}
	if job.Refusal.Code != "" {
		return
	}
	i, _ := slices.BinarySearchFunc(s.Queued, queued, func(a, b state.QueuedJob) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	s.Queued = slices.Insert(s.Queued, i, queued)
}

// match notes that a job is on the runner that it names, whichever job that runner was requested for. It reports whether the set still has that runner.
func (s Set) match(job *state.Job) bool {
	r := s.find(func(r *state.Runner) bool { return r.Machine.ID == job.RunnerName && r.Delivered })
	if i := slices.IndexFunc(s.Unmatched, func(u state.Unmatched) bool { return u.Machine.ID == job.RunnerName }); i >= 0 {
		u := s.Unmatched[i]
		s.Unmatched = slices.Delete(s.Unmatched, i, i+1)
		s.forgetFailures(u.Target)
		if r == nil {
			s.follow(job.ID, u.Interrupted)
			s.finish(job.ID, u.Machine)
		}
	}
	if r == nil {
		return false
	}
	if r.Job == 0 {
		s.forgetFailures(r.Target)
	}
	job.Machine = r.Machine
	r.Taken, r.Job, r.Repository = true, job.ID, job.Repository
	if job.Phase == api.JobCompleted && r.Completed.IsZero() {
		r.Completed = s.Now
	}
	s.keepBusy(r)
	return true
}

// keepBusy calls off the removal of a runner that turns out to have a job.
func (s Set) keepBusy(r *state.Runner) {
	leaving := r.Phase == state.RunnerDeregistering || r.Phase == state.RunnerRemoved
	if r.Phase == state.RunnerIdle || leaving && !r.Ended && r.Completed.IsZero() {
		r.Failure = ""
		r.Enter(state.RunnerBusy, s.Now)
	}
}

// follow has GitHub asked about a job until it has completed and, if it was interrupted, been rerun.
func (s Set) follow(job int64, interrupted bool) {
	i := slices.IndexFunc(s.Followups, func(f state.Followup) bool { return f.Job == job })
	if i < 0 {
		i = len(s.Followups)
		s.Followups = append(s.Followups, state.Followup{Job: job, Since: s.Now})
	}
	if interrupted && s.spec() != nil && s.spec().RerunInterrupted {
		s.Followups[i].Rerun = true
	}
}

// finish keeps a machine that is gone until TakeFinished.
func (s Set) finish(job int64, m state.RunnerMachine) {
	m.Until = cmp.Or(m.Until, s.Now)
	s.Finished = append(s.Finished, state.FinishedMachine{Job: job, Machine: m})
}

// TakeFinished returns up to limit machines that are gone. Their jobs and costs must be stored in the same transaction as the set.
func (s Set) TakeFinished(limit int) []state.FinishedMachine {
	taken := s.Finished[:min(len(s.Finished), limit)]
	s.Finished = s.Finished[len(taken):]
	return taken
}
