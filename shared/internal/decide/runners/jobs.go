package runners

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// InvalidLabel is the reason of a job whose runs-on cannot be read.
const InvalidLabel = "InvalidLabel"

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
	job.JobReport = report
	job.Refusal = state.Reason{}
	if _, err := runnerlabel.Parse(job.Labels); err != nil && job.Phase == api.JobQueued {
		job.Refusal = state.Reason{Code: InvalidLabel, Message: err.Error()}
	}
}

// Track brings the set in line with a job whose label names its profile.
func (s Set) Track(job *state.Job, label runnerlabel.Label) {
	if job.Phase == api.JobQueued {
		s.enqueue(job, label)
		return
	}
	s.Queued = slices.DeleteFunc(s.Queued, func(q state.QueuedJob) bool { return q.ID == job.ID })
	if job.RunnerName != "" {
		s.match(job)
	}
	if job.Phase == api.JobCompleted && !s.WantsRerun(job) {
		s.Unfollow(job.ID)
	}
}

func (s Set) enqueue(job *state.Job, label runnerlabel.Label) {
	if slices.ContainsFunc(s.Queued, func(q state.QueuedJob) bool { return q.ID == job.ID }) {
		return
	}
	queued := state.QueuedJob{
		ID: job.ID, Installation: job.Installation, Repository: job.Repository, Public: job.Public,
		Label: label.Text, Created: job.Created, Since: s.Now,
	}
	job.Refusal = s.admit(queued).refusal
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

// match notes that a job is on the runner that it names, whichever job that runner was requested for.
func (s Set) match(job *state.Job) {
	r := s.find(func(r *state.Runner) bool { return r.Machine.ID == job.RunnerName && r.Delivered })
	if i := slices.IndexFunc(s.Unmatched, func(u state.Unmatched) bool { return u.Machine.ID == job.RunnerName }); i >= 0 {
		u := s.Unmatched[i]
		s.Unmatched = slices.Delete(s.Unmatched, i, i+1)
		job.Machine = u.Machine
		s.forgetFailures(u.Target)
		if r == nil {
			s.follow(job.ID, u.Interrupted)
		}
	}
	if r == nil {
		return
	}
	if r.Job == 0 {
		s.forgetFailures(r.Target)
	}
	job.Machine = r.Machine
	r.Taken, r.Job = true, job.ID
	if r.Phase == state.RunnerIdle {
		r.Enter(state.RunnerBusy, s.Now)
	}
	if job.Phase == api.JobCompleted && r.Completed.IsZero() {
		r.Completed = s.Now
	}
}

// follow has GitHub asked about a job until it has completed and, if it was interrupted, been rerun.
func (s Set) follow(job int64, interrupted bool) {
	rerun := interrupted && s.spec() != nil && s.spec().RerunInterrupted
	rerun = rerun || slices.ContainsFunc(s.Followups, func(f state.Followup) bool { return f.Job == job && f.Rerun })
	s.Unfollow(job)
	s.Followups = append(s.Followups, state.Followup{Job: job, Rerun: rerun, Since: s.Now})
}
