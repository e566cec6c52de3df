package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// JobReport is what GitHub has said about a job, in a webhook or in a reply. Reports may be late, repeated or missing.
type JobReport struct {
	ID           int64  `json:"id"`
	RunID        int64  `json:"runID"`
	RunAttempt   int64  `json:"runAttempt"`
	Installation int64  `json:"installation"`
	Repository   string `json:"repository"`
	Public       bool   `json:"public,omitempty"`

	Workflow string   `json:"workflow,omitempty"`
	Name     string   `json:"name"`
	Labels   []string `json:"labels"`
	// Profile is the one that serves a job whose labels name none.
	Profile string `json:"profile,omitempty"`

	Phase      api.JobPhase `json:"phase"`
	Conclusion string       `json:"conclusion,omitempty"`
	RunnerName string       `json:"runnerName,omitempty"`
	Created    time.Time    `json:"created"`
	Started    time.Time    `json:"started,omitzero"`
	Completed  time.Time    `json:"completed,omitzero"`

	// Unverified asks for the job to be read from GitHub before the report is believed.
	Unverified bool `json:"unverified,omitempty"`
}

// GitHubMessage is what the webhook function, and the worker itself, put on the github queue. One field is set.
type GitHubMessage struct {
	Job *JobReport `json:"job,omitempty"`
	// Profile names a RunnerSet whose requests were held back.
	Profile string `json:"profile,omitempty"`
	// Resync asks for a search for lost webhooks, ahead of the schedule.
	Resync bool `json:"resync,omitempty"`
}

// Job is a stored GitHub Actions job.
type Job struct {
	Versioned
	JobReport
	// Updated is when the job last changed.
	Updated time.Time `json:"updated"`
	// Refusal is why a queued job was kept out of its profile's RunnerSet.
	Refusal Reason `json:"refusal,omitzero"`
	// Machine is set if one of this deployment's runners took the job.
	Machine RunnerMachine `json:"machine,omitzero"`
}

// Expires implements Expiring.
func (j *Job) Expires() time.Time { return after(j.Updated, Retention) }

// Followup is a job that has started, that no runner of the set holds, and that GitHub must still be asked about.
type Followup struct {
	Job int64 `json:"job"`
	// Rerun is set if its run is to be repeated once it has ended.
	Rerun   bool      `json:"rerun,omitempty"`
	Since   time.Time `json:"since"`
	Checked time.Time `json:"checked,omitzero"`
}

// UnservedJobs lists the unfinished jobs that no RunnerSet holds, oldest first, so that they are counted and checked with no scan.
type UnservedJobs struct {
	Versioned
	Jobs []UnservedJob `json:"jobs,omitempty"`
}

// UnservedJob is a job that was refused or, if it has no Refusal, that has since started on somebody else's runner.
type UnservedJob struct {
	ID      int64     `json:"id"`
	Profile string    `json:"profile,omitempty"`
	Refusal string    `json:"refusal,omitempty"`
	Since   time.Time `json:"since"`
}

// GitHubContact is what became of the calls of the github function's last scheduled run.
type GitHubContact struct {
	Versioned
	At time.Time `json:"at"`
	// Problem is that of a call which GitHub refused, or which did not reach it.
	Problem string `json:"problem,omitempty"`
}

// GitHubBudget keeps all workers together within GitHub's rate limits.
type GitHubBudget struct {
	Versioned
	Registrations   CallWindow `json:"registrations,omitempty"`
	Deregistrations CallWindow `json:"deregistrations,omitempty"`
	// BlockedUntil is when GitHub last said that calls may resume.
	BlockedUntil time.Time `json:"blockedUntil,omitzero"`
}

// CallWindow is a sliding-window log of the calls to one endpoint.
type CallWindow []CallCount

// CallCount is how many calls were begun at one time.
type CallCount struct {
	At    time.Time `json:"at"`
	Calls int       `json:"calls"`
}

// GitHubSync is how far the search for lost webhooks has come.
type GitHubSync struct {
	Versioned
	// Resynced is when the last of the resyncs between the scheduled ones began.
	Resynced time.Time `json:"resynced,omitzero"`
	// Every failed delivery before DeliveriesSince has been read. Deliveries lists those read from just before it.
	DeliveriesSince time.Time `json:"deliveriesSince,omitzero"`
	Deliveries      []int64   `json:"deliveries,omitempty"`
	// Profiles holds the revisions, of profiles and their pools, against which queued jobs were last judged.
	Profiles []RevisionID `json:"profiles,omitempty"`
}

// GitHubPoll is how far the search for jobs whose webhook was never sent has come.
type GitHubPoll struct {
	Versioned
	// Installation is a position among the app's installations, and Repository one among that installation's repositories.
	Installation int `json:"installation"`
	Repository   int `json:"repository"`
	// ResumeAt is the earliest time to go on.
	ResumeAt time.Time `json:"resumeAt,omitzero"`
}

// NextInstallation moves on to the first repository of the next installation.
func (p *GitHubPoll) NextInstallation() { p.Installation, p.Repository = p.Installation+1, 0 }
