package sandbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxJobs is far more than GitHub's 256 for a matrix.
const maxJobs = 5000

// JobsControl runs jobs, and answers once they have run.
var JobsControl = Control[Jobs]{"jobs", (*Sandbox).RunJobs}

// CancelJobsControl cancels jobs, by their ids.
var CancelJobsControl = Control[[]int64]{"cancel-jobs", (*Sandbox).CancelJobs}

// CancelJobs cancels jobs as a user of GitHub would, queued or running. One that has ended stays as it is.
func (s *Sandbox) CancelJobs(ids []int64) error {
	for _, id := range ids {
		if len(s.GitHub.Jobs(id)) == 0 {
			return fmt.Errorf("GitHub has no job %d: `fleetwright get jobs` lists them", id)
		}
	}
	s.GitHub.Cancel(ids...)
	return nil
}

// Jobs is a workflow run on the simulated GitHub.
type Jobs struct {
	Labels     []string `json:"labels"`
	Repository string   `json:"repository"`
	Count      int      `json:"count"`
	// Duration is how long each job takes, and Timeout how long they may take together.
	Duration time.Duration `json:"duration"`
	Timeout  time.Duration `json:"timeout"`
	// DropWebhooks is the fraction of their webhooks whose delivery fails.
	DropWebhooks float64 `json:"dropWebhooks"`
}

var repositoryName = regexp.MustCompile(`^\w[-\w]{0,38}/[-\w.]{1,100}$`)

func (j Jobs) check() error {
	switch {
	case !repositoryName.MatchString(j.Repository):
		return fmt.Errorf("%.60q is not a repository: write OWNER/NAME, such as demo/app", j.Repository)
	case j.Count < 1 || j.Count > maxJobs:
		return fmt.Errorf("--count must be from 1 to %d", maxJobs)
	case !(j.DropWebhooks >= 0 && j.DropWebhooks <= 1):
		return errors.New("--drop-webhooks must be from 0 to 1, such as 0.2 for one in five")
	case j.Duration < 0 || j.Timeout <= 0:
		return errors.New("--duration and --timeout must be positive, such as 30s")
	}
	return nil
}

// RunJobs returns once the jobs have run, the deployment knows it, and their machines are gone.
// If one is refused or time runs out, it says why, and leaves the rest queued.
func (s *Sandbox) RunJobs(j Jobs) error {
	if err := j.check(); err != nil {
		return err
	}
	ctx, table := context.Background(), store.New(s.Cloud.Config("jobs", nil), Demo)
	config, err := table.Snapshot(ctx)
	if err != nil {
		return err
	}
	if !runnerlabel.NamesProfile(j.Labels) && runners.Choose(config.AllProfiles(), state.JobReport{Repository: j.Repository, Labels: j.Labels}) == "" {
		return fmt.Errorf("no label starts with %s, and no profile's labels serve %q in %s, so no runner would come: give --label %[1]sPROFILE",
			runnerlabel.Prefix, j.Labels, j.Repository)
	}
	faults := githubsim.Faults{Drop: j.DropWebhooks}
	if j.DropWebhooks > 0 {
		faults.Repeat, faults.Delay = j.DropWebhooks/2, 100*time.Millisecond
	}
	ids := s.GitHub.Start(githubsim.Workflow{Repository: j.Repository, Labels: j.Labels, Count: j.Count, Duration: j.Duration, Faults: &faults})
	timeout := time.After(j.Timeout)
	for left := slices.Clone(ids); len(left) > 0; {
		select {
		case <-s.stopped:
			return errors.New("the sandbox has stopped")
		case <-timeout:
			return fmt.Errorf("%d of %d jobs are not done after %s; %w", len(left), len(ids), j.Timeout, s.explainJob(ctx, left[0]))
		case <-time.After(200 * time.Millisecond):
		}
		stored, err := table.Jobs(ctx, left...)
		if err != nil {
			return err
		}
		var machines []string
		for _, job := range stored {
			if job.Refusal.Code != "" {
				return s.explainJob(ctx, job.ID)
			}
			machines = append(machines, job.RunnerName)
		}
		claims, err := table.LookUpClaims(ctx, machines...)
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(left, func(id int64) bool {
			return stored[id] != nil && stored[id].Phase == api.JobCompleted && claims[stored[id].RunnerName].Claim == nil
		})
	}
	for _, job := range s.GitHub.Jobs(ids...) {
		if job.Conclusion != "success" {
			return fmt.Errorf("job %d ended in %s, on machine %q", job.ID, job.Conclusion, job.Runner)
		}
	}
	return nil
}

func (s *Sandbox) explainJob(ctx context.Context, id int64) error {
	job, err := client.New(s.Cloud.Config("jobs", nil), Demo.Name).Job(ctx, strconv.FormatInt(id, 10))
	switch {
	case err != nil:
		return err
	case job.Status.Reason == "":
		return fmt.Errorf("job %d is %s", id, job.Status.Phase)
	}
	return fmt.Errorf("job %d has no runner: %s: %s", id, job.Status.Reason, job.Status.Message)
}
