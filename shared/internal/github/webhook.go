package github

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// JobEvent is the one event that the app subscribes to.
const JobEvent = "workflow_job"

// ErrNotOurs means that a job can be for no profile, and is on no runner of Fleetwright's.
var ErrNotOurs = errors.New("the job is for another fleet's runners")

// What a workflow's author can make as long as they like is cut to these, which are past GitHub's own limits on labels.
const (
	maxText   = 300
	maxLabels = 20
)

// Signed reports whether the header X-Hub-Signature-256 is that of a body.
func Signed(body []byte, header, secret string) bool {
	return strings.HasPrefix(header, "sha256=") && gh.ValidateSignature(header, body, []byte(secret)) == nil
}

var (
	phases = map[string]api.JobPhase{
		"requested": api.JobWaiting, "pending": api.JobWaiting, "waiting": api.JobWaiting,
		"queued": api.JobQueued, "in_progress": api.JobRunning, "completed": api.JobCompleted,
	}
	instanceID     = regexp.MustCompile(`^i-[0-9a-f]{8,17}$`)
	repositoryName = regexp.MustCompile(`^[-\w]{1,100}/[-\w.]{1,100}$`)
)

// MayMatter reports whether a job may be for a profile, or has taken a runner that is named as ours are.
func MayMatter(labels []string, runner string) bool {
	return runnerlabel.MayBeOurs(labels) || instanceID.MatchString(runner)
}

// ReadJobEvent reads the payload of a JobEvent.
func ReadJobEvent(payload []byte) (state.JobReport, error) {
	var event gh.WorkflowJobEvent
	if err := json.Unmarshal(payload, &event); err != nil {
		return state.JobReport{}, fmt.Errorf("the body is not a job's event in JSON; set the webhook's content type to application/json: %w", err)
	}
	job := event.GetWorkflowJob()
	switch {
	case job.GetID() <= 0 || !repositoryName.MatchString(event.GetRepo().GetFullName()):
		return state.JobReport{}, errors.New("the event lacks workflow_job.id or repository.full_name")
	case !MayMatter(job.Labels, job.GetRunnerName()):
		return state.JobReport{}, ErrNotOurs
	case event.GetInstallation().GetID() <= 0 && !runnerlabel.NamesProfile(job.Labels):
		return state.JobReport{}, ErrNotOurs
	case event.GetInstallation().GetID() <= 0:
		return state.JobReport{}, errors.New("the event lacks installation.id: send it from the GitHub App, not from a repository's or organization's webhook")
	}
	report := reportOf(job, repositoryOf(event.GetInstallation().GetID(), event.GetRepo()))
	// An approval gate sends "queued" before the job may run, and a payload's status can differ from its action.
	report.Unverified = report.Phase != phases[event.GetAction()] || event.Deployment != nil && report.Phase == api.JobQueued
	return report, nil
}

// Repository is one that an installation can read.
type Repository struct {
	Installation int64
	// Name is OWNER/NAME.
	Name             string
	Public, Archived bool
}

func repositoryOf(installation int64, r *gh.Repository) Repository {
	return Repository{Installation: installation, Name: r.GetFullName(), Public: !r.GetPrivate(), Archived: r.GetArchived()}
}

func reportOf(job *gh.WorkflowJob, r Repository) state.JobReport {
	report := state.JobReport{
		ID: job.GetID(), RunID: job.GetRunID(), RunAttempt: job.GetRunAttempt(),
		Installation: r.Installation, Repository: r.Name, Public: r.Public,
		Workflow: clip(job.GetWorkflowName()), Name: clip(job.GetName()),
		// A status that is new to GitHub buys no machine.
		Phase:   cmp.Or(phases[job.GetStatus()], api.JobWaiting),
		Created: cmp.Or(job.GetCreatedAt(), job.GetStartedAt()).UTC(),
	}
	for _, label := range job.Labels[:min(len(job.Labels), maxLabels)] {
		report.Labels = append(report.Labels, clip(label))
	}
	// A job that is queued, or was cancelled while it was, has a start time all the same.
	if name := job.GetRunnerName(); name != "" && (report.Phase == api.JobRunning || report.Phase == api.JobCompleted) {
		report.RunnerName, report.Started = clip(name), job.GetStartedAt().UTC()
	}
	if report.Phase == api.JobCompleted {
		report.Conclusion, report.Completed = clip(job.GetConclusion()), job.GetCompletedAt().UTC()
	}
	return report
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }
