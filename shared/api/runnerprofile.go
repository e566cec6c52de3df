package api

// RunnerProfile says which GitHub Actions jobs get runners, and on what. A job asks for it
// with the label fleetwright/NAME, which may go on as in /cpu=8/memory=32Gi, or with its Labels.
type RunnerProfile struct {
	TypeMeta
	Metadata ObjectMeta          `json:"metadata"`
	Spec     RunnerProfileSpec   `json:"spec"`
	Status   RunnerProfileStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (p *RunnerProfile) Ref() Ref { return Ref{KindRunnerProfile, p.Metadata.Name} }

// RunnerProfileSpec bounds what a workflow can ask for.
type RunnerProfileSpec struct {
	// NodePool names the pool of the runners' machines. It must have limits, and no replicas.
	NodePool string `json:"nodePool"`
	// Repositories may cause launches. Each is OWNER/NAME, where * in NAME matches anything.
	Repositories []string `json:"repositories"`
	// Image has Fleetwright choose the AMI and write the boot script. Unset: the class's own start the runner.
	Image RunnerImage `json:"image,omitempty"`
	// Labels serve a job whose runs-on is all among them, unless it has only those that every self-hosted runner has.
	Labels []string `json:"labels,omitempty"`
	// Spot allows spot machines. Unset: only with RerunInterrupted, or if the pool allows nothing else.
	Spot *bool `json:"spot,omitempty"`
	// AllowPublic admits public repositories, whose forks can run code on the machines.
	AllowPublic bool `json:"allowPublic,omitempty"`
	// Resources is the least size of a machine, where the label names none.
	Resources Resources `json:"resources,omitempty"`
	// MaxResources is the most that a label may ask for. What it leaves out is capped at Resources, but for the disk at 500Gi.
	MaxResources Resources `json:"maxResources,omitempty"`
	// MaxHourlyPrice caps the price of each machine, in dollars.
	MaxHourlyPrice Price `json:"maxHourlyPrice,omitempty"`
	// Scope is where runners are registered: Organization, the default, or Repository.
	Scope RunnerScope `json:"scope,omitempty"`
	// RunnerGroup is the organization's group that runners join. The default is Default.
	RunnerGroup string `json:"runnerGroup,omitempty"`
	// MaxRunners caps the profile's machines. The default is 100.
	MaxRunners int `json:"maxRunners,omitempty"`
	// JobTimeout is how long a job is sure to keep its machine. The default is 6h.
	JobTimeout Duration `json:"jobTimeout,omitempty"`
	// RerunInterrupted reruns a run's failed jobs, once, if EC2 took back the machine of one of them.
	RerunInterrupted bool `json:"rerunInterrupted,omitempty"`
}

// RunnerImage is a system for runners, with Docker, sudo and build tools.
type RunnerImage string

// The images.
const (
	Ubuntu2404 RunnerImage = "ubuntu-24.04"
	Ubuntu2204 RunnerImage = "ubuntu-22.04"
	// Ubuntu2404GPU has NVIDIA's driver and CUDA.
	Ubuntu2404GPU RunnerImage = "ubuntu-24.04-gpu"
)

// LabelRunnerImage is on each claim that was launched from a RunnerImage.
const LabelRunnerImage = "fleetwright/runner-image"

// RunnerScope says whose jobs a runner can take.
type RunnerScope string

// The scopes.
const (
	OrganizationScope RunnerScope = "Organization"
	RepositoryScope   RunnerScope = "Repository"
)

// RunnerProfileStatus reports whether a profile can launch, and what it is doing.
type RunnerProfileStatus struct {
	// QueuedJobs wait for a runner. Of the Runners, BusyRunners have taken a job.
	QueuedJobs  int        `json:"queuedJobs"`
	Runners     int        `json:"runners"`
	BusyRunners int        `json:"busyRunners"`
	Conditions  Conditions `json:"conditions,omitempty"`
}
