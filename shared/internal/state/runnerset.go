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
	// Finished holds the machines that are gone, until their jobs' records and the daily costs have them.
	Finished []FinishedMachine `json:"finished,omitempty"`
	// Shortages holds the targets whose requests have given their room to others.
	Shortages []Shortage `json:"shortages,omitempty"`
	// PinAfter is when to try again to register a runner to one repository, after GitHub has refused that.
	PinAfter time.Time `json:"pinAfter,omitzero"`
	// Failures are forgotten when Config, which names the profile's, pool's and class's revisions, changes.
	Failures []*RunnerFailures `json:"failures,omitempty"`
	Config   string            `json:"config,omitempty"`
}

// QueuedJob is a job that waits for a runner.
type QueuedJob struct {
	ID           int64  `json:"id"`
	Installation int64  `json:"installation"`
	Repository   string `json:"repository"`
	Public       bool   `json:"public,omitempty"`
	// Label is its runs-on, joined by commas.
	Label   string    `json:"label"`
	Created time.Time `json:"created"`
	// Rerun is set unless it is of its run's first attempt.
	Rerun bool `json:"rerun,omitempty"`
	// Since is when it was found queued, and Checked when GitHub last confirmed that.
	Since   time.Time `json:"since"`
	Checked time.Time `json:"checked,omitzero"`
	// Requested is set once the job has caused a request.
	Requested bool `json:"requested,omitempty"`
}

// RunnerTarget is where a runner is registered, and with what labels. Within one, any runner can take any job.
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
	// RunnerDeregistering runners are to be removed from GitHub, which refuses if it knows that they are busy.
	RunnerDeregistering RunnerPhase = "Deregistering"
	// RunnerRemoved runners can take no new job, and may have taken one just before. Their machines get time to end themselves.
	RunnerRemoved RunnerPhase = "Removed"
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
	// Waiting is why its machine or its registration is late. Blocked is set while its request cannot be launched.
	Waiting Reason `json:"waiting,omitzero"`
	Blocked bool   `json:"blocked,omitempty"`
	// FirstLaunch is when its request's lease began.
	FirstLaunch time.Time `json:"firstLaunch,omitzero"`

	Registration
}

// Registration is the part of a Runner that is about its current machine.
type Registration struct {
	Machine RunnerMachine `json:"machine,omitzero"`
	// Pinned is the one repository that it is registered to, if its target is an organization whose repositories take turns.
	Pinned string `json:"pinned,omitempty"`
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
	// Repository is that job's, and Checked is when GitHub was last asked about it.
	Repository string    `json:"repository,omitempty"`
	Checked    time.Time `json:"checked,omitzero"`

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
	// ImageArch is its architecture, if it boots a profile's image. Its script then signals, and needs the runner's download.
	ImageArch string `json:"imageArch,omitempty"`
	// Since is when it became a runner's, and Until when it was gone.
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
	// Ending is why it was ended, unless it ended itself after its job.
	Ending MachineEnding `json:"ending,omitzero"`
}

// MachineEnding is a Termination as a job shows it. At is zero if it is not known.
type MachineEnding struct {
	Reason  TerminationReason `json:"reason"`
	Message string            `json:"message"`
	At      time.Time         `json:"at,omitzero"`
}

// Cost returns what the machine has cost a runner between two times.
func (m RunnerMachine) Cost(from, to time.Time) Cost {
	if m.Since.After(from) {
		from = m.Since
	}
	return Rate{Machines: 1, Price: int64(m.HourlyPrice)}.Over(max(earliest(m.Until, to).Sub(from), 0))
}

// FinishedMachine is a machine that is gone, and the job that it took.
type FinishedMachine struct {
	Job     int64         `json:"job"`
	Machine RunnerMachine `json:"machine"`
}

// Shortage is a target whose machines could not be launched. Until some time, its jobs come after the others.
type Shortage struct {
	Target RunnerTarget `json:"target"`
	Reason Reason       `json:"reason"`
	Until  time.Time    `json:"until"`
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
	r.Waiting, r.Blocked, r.ResendAt = Reason{}, false, never
}

// Machines returns, by job, the machines that the jobs' own records may be behind on.
func (s *RunnerSet) Machines() map[int64]RunnerMachine {
	machines := map[int64]RunnerMachine{}
	for _, r := range s.Runners {
		if r.Job != 0 {
			machines[r.Job] = r.Machine
		}
	}
	for _, f := range s.Finished {
		machines[f.Job] = f.Machine
	}
	return machines
}

// RunnerDownload is where GitHub has the runner's program. An Enterprise Server wants the Token with it.
type RunnerDownload struct{ URL, SHA256, Token string }
