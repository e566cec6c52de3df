package githubsim

import (
	"fmt"
	"slices"
	"time"
)

// Status is where a job is in its life.
type Status string

// The statuses.
const (
	Waiting    Status = "waiting"
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
)

// queueLife is how long a job may wait for a runner.
const queueLife = 24 * time.Hour

// Workflow describes a run to start.
type Workflow struct {
	// Repository is OWNER/NAME, and need not exist yet.
	Repository string
	Public     bool
	Labels     []string
	// Name is CI if it is not set.
	Name string
	// Count is how many jobs it has, and Duration how long each keeps a runner.
	Count    int
	Duration time.Duration
	// Gated jobs wait for Approve.
	Gated bool
	// Faults, if set, replace the simulation's for this run's webhooks.
	Faults *Faults
}

type run struct {
	Workflow
	id, attempt int64
	repository  *repository
	// jobs are those of the latest attempt.
	jobs []*Job
	// abandoned is set if it has ended, and left jobs queued.
	abandoned bool
}

// Job is one job.
type Job struct {
	ID, Attempt int64
	Status      Status
	// Conclusion is success, failure or cancelled, once it has completed.
	Conclusion string
	// Runner is the name of the one that took it.
	Runner                      string
	Created, Started, Completed time.Time

	name   string
	run    *run
	runner *Runner
}

// Start queues a run's jobs, and returns their ids.
func (g *GitHub) Start(w Workflow) (ids []int64) {
	defer g.enter()()
	r := &run{Workflow: w, id: g.nextID(), attempt: 1, repository: g.repository(w.Repository)}
	r.repository.public = w.Public
	g.runs = append(g.runs, r)
	for i := range w.Count {
		ids = append(ids, g.addJob(r, fmt.Sprintf("test (%d)", i+1)).ID)
	}
	g.assign()
	return ids
}

func (g *GitHub) addJob(r *run, name string) *Job {
	j := &Job{ID: g.nextID(), Attempt: r.attempt, Status: Queued, Created: time.Now(), name: name, run: r}
	r.jobs, g.jobs, g.open = append(r.jobs, j), append(g.jobs, j), append(g.open, j)
	g.announce(j)
	if r.Gated { // GitHub really does announce it as queued first
		j.Status = Waiting
		g.announce(j)
	}
	g.after(queueLife, func() {
		if j.Status == Queued && !r.abandoned {
			g.complete(j, "cancelled")
		}
	})
	return j
}

func (g *GitHub) job(id int64) *Job {
	if i, found := slices.BinarySearchFunc(g.jobs, id, func(j *Job, id int64) int { return int(j.ID - id) }); found {
		return g.jobs[i]
	}
	return nil
}

// Jobs returns those with some ids, or with none, all.
func (g *GitHub) Jobs(ids ...int64) (jobs []Job) {
	defer g.enter()()
	for _, j := range g.jobs {
		if len(ids) == 0 || slices.Contains(ids, j.ID) {
			jobs = append(jobs, *j)
		}
	}
	return jobs
}

// Approve lets gated jobs run.
func (g *GitHub) Approve(ids ...int64) {
	defer g.enter()()
	for _, id := range ids {
		if j := g.job(id); j.Status == Waiting {
			j.Status = Queued
			g.announce(j)
		}
	}
	g.assign()
}

// Cancel ends those of the jobs that have not completed.
func (g *GitHub) Cancel(ids ...int64) {
	defer g.enter()()
	for _, id := range ids {
		g.complete(g.job(id), "cancelled")
	}
}

// Abandon ends a job's run, and leaves its queued jobs as they are, for ever and with no webhook. No runner gets them.
func (g *GitHub) Abandon(job int64) {
	defer g.enter()()
	g.job(job).run.abandoned = true
}

// assign gives jobs to idle runners, with no regard for age or for why a runner was registered.
func (g *GitHub) assign() {
	for _, r := range g.runners {
		if !r.Online || r.job != nil {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(g.open), func(j *Job) bool { return j.Status != Queued || j.run.abandoned || !r.matches(j) })
		if len(candidates) == 0 {
			continue
		}
		j := candidates[g.random.IntN(len(candidates))]
		j.Status, j.Started, j.Runner, j.runner, r.job = InProgress, time.Now(), r.Name, r, j
		r.busyFrom = j.Started.Add(leastBusyLag + time.Duration(g.random.Int64N(int64(mostBusyLag-leastBusyLag))))
		g.announce(j)
		g.after(j.run.Duration, func() {
			if r.Online {
				g.complete(j, "success")
			}
		})
	}
}

// complete also removes the job's runner, which is good for one job.
func (g *GitHub) complete(j *Job, conclusion string) {
	if j.Status == Completed {
		return
	}
	j.Status, j.Conclusion, j.Completed = Completed, conclusion, time.Now()
	g.open = slices.DeleteFunc(g.open, func(other *Job) bool { return other == j })
	g.remove(j.runner)
	g.announce(j)
}

func (r *run) has(status Status) bool {
	return slices.ContainsFunc(r.jobs, func(j *Job) bool { return j.Status == status })
}

func (r *run) status() Status {
	for _, status := range []Status{InProgress, Queued, Waiting} {
		if r.has(status) && !r.abandoned {
			return status
		}
	}
	return Completed
}

func (r *run) conclusion() string {
	if r.status() != Completed {
		return ""
	}
	if r.abandoned {
		return "cancelled"
	}
	for _, conclusion := range []string{"failure", "cancelled"} {
		if slices.ContainsFunc(r.jobs, func(j *Job) bool { return j.Conclusion == conclusion }) {
			return conclusion
		}
	}
	return "success"
}

// rerunFailed starts another attempt, in which each job that did not succeed has a new id.
func (g *GitHub) rerunFailed(r *run) {
	previous := r.jobs
	r.attempt, r.jobs, r.Gated = r.attempt+1, nil, false
	for _, j := range previous {
		if j.Conclusion != "success" {
			g.addJob(r, j.name)
		}
	}
	g.assign()
}
