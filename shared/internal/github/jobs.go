package github

import (
	"context"
	"path"
	"time"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Job asks where a job stands now. One that is still queued after its run has ended counts as cancelled.
func (a *App) Job(ctx context.Context, known state.JobReport) (state.JobReport, error) {
	report, err := a.readJob(ctx, known)
	if err != nil || !runners.MayBeOrphaned(report, time.Now()) {
		return report, err
	}
	owner, name := split(known.Repository)
	run, _, err := a.installation(known.Installation).Actions.GetWorkflowRunByID(ctx, owner, name, report.RunID)
	if err != nil {
		return state.JobReport{}, translate(err)
	}
	if attempt := int64(run.GetRunAttempt()); attempt > report.RunAttempt || attempt == report.RunAttempt && run.GetStatus() == "completed" {
		return a.orphaned(ctx, report)
	}
	return report, nil
}

// orphaned reads a job again, since it may have run, and so ended its run, between the two reads.
func (a *App) orphaned(ctx context.Context, known state.JobReport) (state.JobReport, error) {
	report, err := a.readJob(ctx, known)
	if report.Phase == api.JobQueued {
		report.Phase, report.Conclusion, report.Completed = api.JobCompleted, "cancelled", time.Now().UTC()
	}
	return report, err
}

func (a *App) readJob(ctx context.Context, known state.JobReport) (state.JobReport, error) {
	owner, name := split(known.Repository)
	job, _, err := a.installation(known.Installation).Actions.GetWorkflowJobByID(ctx, owner, name, known.ID)
	if err != nil {
		return state.JobReport{}, translate(err)
	}
	report := reportOf(job, Repository{Installation: known.Installation, Name: known.Repository, Public: known.Public})
	report.Profile = known.Profile
	return report, nil
}

// RerunFailed reruns the failed jobs of a job's run, unless the run has been repeated already.
// It returns false if the run is still going, since GitHub refuses until then.
func (a *App) RerunFailed(ctx context.Context, job state.JobReport) (done bool, _ error) {
	owner, name := split(job.Repository)
	actions := a.installation(job.Installation).Actions
	switch run, _, err := actions.GetWorkflowRunByID(ctx, owner, name, job.RunID); {
	case err != nil:
		return false, translate(err)
	case int64(run.GetRunAttempt()) != job.RunAttempt, run.GetConclusion() == "cancelled":
		return true, nil
	case run.GetStatus() != "completed":
		return false, nil
	}
	_, err := actions.RerunFailedJobsByID(ctx, owner, name, job.RunID)
	return err == nil, translate(err)
}

// Installations lists the ids of the app's installations that are not suspended.
func (a *App) Installations(ctx context.Context) (ids []int64, _ error) {
	all, err := collect(a.self.Apps.ListInstallationsIter(ctx, &gh.ListOptions{PerPage: pageSize}))
	for _, in := range all {
		if in.SuspendedAt == nil {
			ids = append(ids, in.GetID())
		}
	}
	return ids, err
}

// RepositoryPage is some of an installation's repositories.
type RepositoryPage struct {
	Repositories []Repository
	// Last is set if none comes after these. Scarce is set if half of the installation's calls for this hour are spent.
	Last, Scarce bool
}

// Repositories lists an installation's repositories, from a position to the end of that page.
func (a *App) Repositories(ctx context.Context, installation int64, from int) (RepositoryPage, error) {
	list, response, err := a.installation(installation).Apps.ListRepos(ctx, &gh.ListOptions{PerPage: pageSize, Page: from/pageSize + 1})
	if err != nil {
		return RepositoryPage{}, translate(err)
	}
	page := RepositoryPage{Last: response.NextPage == 0, Scarce: response.Rate.Remaining < response.Rate.Limit/2}
	for _, r := range list.Repositories[min(from%pageSize, len(list.Repositories)):] {
		page.Repositories = append(page.Repositories, repositoryOf(installation, r))
	}
	return page, nil
}

// UnfinishedStatuses are those of a run that may hold a queued job. ActiveRuns makes a call for each.
var UnfinishedStatuses = []string{"queued", "in_progress", "waiting"}

// ActiveRuns lists the newest 100 of a repository's runs in each of the UnfinishedStatuses.
func (a *App) ActiveRuns(ctx context.Context, r Repository) (ids []int64, _ error) {
	owner, name := split(r.Name)
	for _, status := range UnfinishedStatuses {
		options := &gh.ListWorkflowRunsOptions{Status: status, ExcludePullRequests: true, ListOptions: gh.ListOptions{PerPage: pageSize}}
		list, _, err := a.installation(r.Installation).Actions.ListRepositoryWorkflowRuns(ctx, owner, name, options)
		if err != nil {
			return nil, translate(err)
		}
		for _, run := range list.WorkflowRuns {
			ids = append(ids, run.GetID())
		}
	}
	return ids, nil
}

// JobsOf lists the jobs of a run's latest attempt, whatever their labels.
func (a *App) JobsOf(ctx context.Context, r Repository, run int64) (reports []state.JobReport, _ error) {
	owner, name := split(r.Name)
	options := &gh.ListWorkflowJobsOptions{ListOptions: gh.ListOptions{PerPage: pageSize}}
	jobs, err := collect(a.installation(r.Installation).Actions.ListWorkflowJobsIter(ctx, owner, name, run, options))
	for _, job := range jobs {
		reports = append(reports, reportOf(job, r))
	}
	return reports, err
}

func split(repository string) (owner, name string) {
	return path.Dir(repository), path.Base(repository)
}
