package api

import "time"

// KindJob is the kind of a Job, which is only ever read.
const KindJob Kind = "Job"

// Job is a GitHub Actions job that is meant for a RunnerProfile, or that one of its runners took. Its name is GitHub's id for it.
type Job struct {
	TypeMeta
	Metadata ObjectMeta `json:"metadata"`
	Spec     JobSpec    `json:"spec"`
	Status   JobStatus  `json:"status"`
}

// JobSpec is what the workflow asked for.
type JobSpec struct {
	Repository string   `json:"repository"`
	Workflow   string   `json:"workflow,omitempty"`
	Name       string   `json:"name"`
	RunID      int64    `json:"runID"`
	RunAttempt int64    `json:"runAttempt"`
	Labels     []string `json:"labels"`
}

// JobPhase is where a job is in its life.
type JobPhase string

// The phases.
const (
	// JobWaiting jobs are held by GitHub, for an approval or a concurrency group, and need no runner yet.
	JobWaiting   JobPhase = "Waiting"
	JobQueued    JobPhase = "Queued"
	JobRunning   JobPhase = "Running"
	JobCompleted JobPhase = "Completed"
)

// JobStatus says where a job ran and what it cost, or why it has no runner.
type JobStatus struct {
	Phase JobPhase `json:"phase"`
	// Reason says why the job has no runner, or why its machine was ended under it.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Profile names the RunnerProfile that serves it.
	Profile string `json:"profile,omitempty"`
	// Conclusion is GitHub's, such as success or cancelled.
	Conclusion  string    `json:"conclusion,omitempty"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	CompletedAt time.Time `json:"completedAt,omitzero"`
	// Wait is how long the job waited for a runner, or has so far.
	Wait Duration `json:"wait,omitempty"`
	// Machine is the runner's name, which for one of this deployment's is its instance id.
	Machine      string `json:"machine,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	HourlyPrice  Price  `json:"hourlyPrice,omitempty"`
	// Cost is in dollars: the launch price, from when the machine became a runner's until it ended, or until now.
	Cost Price `json:"cost,omitempty"`
}
