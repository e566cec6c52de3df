package runners

import (
	"cmp"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Explain says, by job, why each of the set's queued jobs has not started.
func (s Set) Explain(budget *state.GitHubBudget) map[int64]state.Reason {
	room, bound := s.room(budget)
	reasons := map[int64]state.Reason{}
	t := s.tally()
	for _, c := range s.cover(t) {
		switch f := s.failing(c.target); {
		case c.refusal.Code != "":
			reasons[c.job.ID] = c.refusal
		case c.unmatched:
			reasons[c.job.ID] = state.Reasonf("Checking", "a runner may have taken a job, and GitHub has not yet said which")
		case c.runner != nil:
			why := s.explainRunner(c.runner, budget)
			if earlier := s.failuresOf(c.target); earlier != nil {
				why.Message += "; an earlier runner failed: " + earlier.Cause
			}
			reasons[c.job.ID] = why
		case room <= 0 && (t.scarce[c.target].Code == "" || s.paused(budget).Code != ""):
			reasons[c.job.ID] = bound
		case t.scarce[c.target].Code != "":
			reasons[c.job.ID] = t.scarce[c.target]
		case f != nil:
			reasons[c.job.ID] = state.Reasonf("RunnersFailing", "%d runners in a row took no job, so they are replaced one at a time, from %s "+
				"or at the next edit of the profile, pool or class; the last: %s", f.Count, f.Resume.UTC().Format(time.RFC3339), f.Cause)
		case c.rank >= t.perRepository:
			reasons[c.job.ID] = state.Reasonf("MaxRunners", "%s has %d of the %d runners of profile %q, and the rest are kept for other repositories: "+
				"wait for a job to end, or raise spec.maxRunners", c.job.Repository, t.perRepository, s.maxRunners(), s.Profile)
		default:
			reasons[c.job.ID] = state.Reasonf("Launching", "a machine is about to be requested")
		}
	}
	return reasons
}

func (s Set) explainRunner(r *state.Runner, budget *state.GitHubBudget) state.Reason {
	switch {
	case r.Phase == state.RunnerIdle:
		return state.Reasonf("Booting", "%s has its secret, and has yet to take a job", r.Machine.ID)
	case r.Phase == state.RunnerLaunched && s.Now.Before(budget.BlockedUntil):
		return rateLimited(budget)
	case r.Waiting.Code != "":
		return state.Reasonf(r.Waiting.Code, "request %s: %s", r.Request, r.Waiting.Message)
	case r.Phase == state.RunnerLaunched:
		return state.Reasonf("Registering", "%s waits for its turn within GitHub's rate limit", r.Machine.ID)
	}
	return state.Reasonf("Launching", "request %s has been sent", r.Request)
}

// Count adds a set's jobs and runners to its profile's status.
func Count(set *state.RunnerSet, status *api.RunnerProfileStatus) {
	status.QueuedJobs = len(set.Queued)
	for _, r := range set.Runners {
		if r.Ended {
			continue
		}
		status.Runners++
		if r.Taken {
			status.BusyRunners++
		}
	}
}

// explainEnding says why a job's machine was ended under it. An ending that came too late to matter is left out.
func explainEnding(j *state.Job) state.Reason {
	ending := j.Machine.Ending
	if ending.Reason == "" || j.Phase == api.JobCompleted && (j.Conclusion == "success" || ending.At.After(j.Completed)) {
		return state.Reason{}
	}
	code := string(ending.Reason)
	if ending.Reason == state.LeaseExpired {
		code = "JobTimeout"
	}
	return state.Reasonf(code, "%s was ended during the job: %s", j.Machine.ID, ending.Message)
}

// ViewJob returns a job as users read it. Waiting is what Explain says of it, if anything.
func ViewJob(j *state.Job, waiting state.Reason, now time.Time) *api.Job {
	status := api.JobStatus{
		Phase: j.Phase, Conclusion: j.Conclusion, StartedAt: j.Started, CompletedAt: j.Completed, Machine: j.RunnerName,
		Profile:      ProfileOf(j.JobReport),
		InstanceType: j.Machine.InstanceType, CapacityType: j.Machine.CapacityType, HourlyPrice: j.Machine.HourlyPrice,
	}
	end := cmp.Or(j.Completed, now)
	status.Wait = api.Duration(max(cmp.Or(j.Started, end).Sub(j.Created), 0).Round(time.Second).String())
	status.Cost = api.Price(j.Machine.Cost(j.Machine.Since, cmp.Or(j.Machine.Until, end)).Dollars * float64(api.Dollar))
	var why state.Reason
	switch j.Phase {
	case api.JobWaiting:
		why = state.Reasonf("HeldByGitHub", "it waits for an approval or a concurrency group, and needs no runner yet")
	case api.JobQueued:
		why = j.Refusal
		if waiting.Code != "" {
			why = waiting
		}
	case api.JobRunning, api.JobCompleted:
		why = explainEnding(j)
	}
	status.Reason, status.Message = why.Code, why.Message
	return &api.Job{
		TypeMeta: api.TypeOf(api.KindJob), Status: status,
		Metadata: api.ObjectMeta{Name: strconv.FormatInt(j.ID, 10), CreationTimestamp: j.Created},
		Spec: api.JobSpec{
			Repository: j.Repository, Workflow: j.Workflow, Name: j.Name, RunID: j.RunID, RunAttempt: j.RunAttempt, Labels: j.Labels,
		},
	}
}
