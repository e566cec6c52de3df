package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// RunnerSet holds a profile's queued jobs and its runners. They are one record so that
// they are counted against each other, and against maxRunners, under one version check.
type RunnerSet struct {
	Versioned
	Profile string `json:"profile"`
	// Serial numbers the set's requests, whose names can never be used again.
	Serial int `json:"serial,omitempty"`
	// PacedUntil is when the batches of requests so far would have been sent, at the steady rate.
	// WakeAt is when those that this holds back will be.
	PacedUntil time.Time `json:"pacedUntil,omitzero"`
	WakeAt     time.Time `json:"wakeAt,omitzero"`
	// Queued is oldest first.
	Queued    []QueuedJob `json:"queued,omitempty"`
	Runners   []*Runner   `json:"runners,omitempty"`
	Unmatched []Unmatched `json:"unmatched,omitempty"`
	Followups []Followup  `json:"followups,omitempty"`
	// Failures are forgotten when Config, which names the profile's, pool's and class's revisions, changes.
	Failures []*RunnerFailures `json:"failures,omitempty"`
	Config   string            `json:"config,omitempty"`
}

// QueuedJob is a job that waits for a runner.
type QueuedJob struct {
	ID           int64     `json:"id"`
	Installation int64     `json:"installation"`
	Repository   string    `json:"repository"`
	Public       bool      `json:"public,omitempty"`
	Label        string    `json:"label"`
	Created      time.Time `json:"created"`
	// Since is when it was found queued, and Checked when GitHub last confirmed that.
	Since   time.Time `json:"since"`
	Checked time.Time `json:"checked,omitzero"`
	// Requested is set once the job has caused a request.
	Requested bool `json:"requested,omitempty"`
}

// RunnerTarget is where a runner is registered, and with what label. Within one, any runner can take any job.
type RunnerTarget struct {
	Installation int64 `json:"installation"`
	// Scope is an organization, or OWNER/NAME.
	Scope string `json:"scope"`
	Label string `json:"label"`
}

// RunnerPhase is where a runner is in its life.
type RunnerPhase string

// The phases.
const (
	// RunnerRequested runners wait for a machine.
	RunnerRequested RunnerPhase = "Requested"
	// RunnerLaunched runners wait to be registered.
	RunnerLaunched RunnerPhase = "Launched"
	// RunnerIdle runners have been given their secret, and are not known to have a job.
	RunnerIdle RunnerPhase = "Idle"
	// RunnerBusy runners have taken their one job.
	RunnerBusy RunnerPhase = "Busy"
	// RunnerDeregistering runners are to be removed from GitHub, which refuses if they are busy.
	RunnerDeregistering RunnerPhase = "Deregistering"
	// RunnerReleasing runners can take no job any more, so their request can be deleted.
	RunnerReleasing RunnerPhase = "Releasing"
)

// Runner is one request for one machine that runs one job.
type Runner struct {
	Request string       `json:"request"`
	Target  RunnerTarget `json:"target"`
	Phase   RunnerPhase  `json:"phase"`
	// Since is when the phase began.
	Since time.Time `json:"since"`
	// Round is its target's RunnerFailures.Pauses when it was requested.
	Round int `json:"round,omitempty"`

	// Spec is kept until the request is stored, so that it can be sent again unchanged.
	Spec *api.RequestSpec `json:"spec,omitempty"`
	// ResendAt is the earliest time for the next message about its request.
	ResendAt time.Time `json:"resendAt,omitzero"`
	// Waiting is why its machine or its registration is late.
	Waiting Reason `json:"waiting,omitzero"`
	// FirstLaunch is when its request's lease began.
	FirstLaunch time.Time `json:"firstLaunch,omitzero"`

	Registration
}

// Registration is the part of a Runner that is about its current machine.
type Registration struct {
	Machine RunnerMachine `json:"machine,omitzero"`
	// Attempts counts the calls that may have registered the machine. RunnerID is GitHub's.
	Attempts int   `json:"attempts,omitempty"`
	RunnerID int64 `json:"runnerID,omitempty"`
	// Delivered is set in the transaction that stores the machine's secret.
	Delivered bool `json:"delivered,omitempty"`
	// CallAt is the earliest time for the next call to GitHub. While one is made, it is that worker's lease.
	CallAt time.Time `json:"callAt,omitzero"`

	// Taken is set once it is known to have taken a job. Job and Completed are set once GitHub has said which, and that it is over.
	Taken     bool      `json:"taken,omitempty"`
	Job       int64     `json:"job,omitempty"`
	Completed time.Time `json:"completed,omitzero"`

	// Ended is set once the machine is gone or going, and Interrupted if EC2 took it back.
	Ended       bool `json:"ended,omitempty"`
	Interrupted bool `json:"interrupted,omitempty"`
	// Failure is why it counts as failed, should it turn out to have taken no job.
	Failure string `json:"failure,omitempty"`
}

// RunnerMachine is what a job's cost is worked out from.
type RunnerMachine struct {
	ID           string    `json:"id"`
	InstanceType string    `json:"type"`
	CapacityType string    `json:"capacityType"`
	HourlyPrice  api.Price `json:"hourlyPrice"`
	Since        time.Time `json:"since"`
}

// Unmatched is a runner that has taken a job, when no webhook has yet said which.
type Unmatched struct {
	Target      RunnerTarget  `json:"target"`
	Machine     RunnerMachine `json:"machine"`
	Since       time.Time     `json:"since"`
	Round       int           `json:"round,omitempty"`
	Interrupted bool          `json:"interrupted,omitempty"`
	Failure     string        `json:"failure,omitempty"`
}

// RunnerFailures counts a target's runners that have failed since one last took a job.
type RunnerFailures struct {
	Target RunnerTarget `json:"target"`
	Count  int          `json:"count"`
	Cause  string       `json:"cause"`
	// Pauses counts the delays so far, and Resume is when the last one ends.
	Pauses int       `json:"pauses,omitempty"`
	Resume time.Time `json:"resume,omitzero"`
}

// Enter moves a runner to a phase.
func (r *Runner) Enter(phase RunnerPhase, now time.Time) {
	r.Phase, r.Since = phase, now
	r.Waiting, r.ResendAt = Reason{}, never
}
