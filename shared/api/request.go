package api

import "time"

// CapacityRequest asks for machines, once. Its name is the idempotency key.
type CapacityRequest struct {
	TypeMeta
	Metadata ObjectMeta    `json:"metadata"`
	Spec     RequestSpec   `json:"spec"`
	Status   RequestStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (r *CapacityRequest) Ref() Ref { return Ref{KindRequest, r.Metadata.Name} }

// RequestSpec says what is wanted. When it is sent again, only Lease and Deadline may differ, and one that is left out is kept.
type RequestSpec struct {
	// NodePool names the pool. Unset: the ready, untainted, non-static pools that no RunnerProfile names, by weight.
	NodePool string `json:"nodePool,omitempty"`
	// Count is the number of machines. The default is 1.
	Count int `json:"count,omitempty"`
	// Resources is the least nominal size of each machine.
	Resources Resources `json:"resources,omitempty"`
	// Workloads, instead of Count and Resources, are packed into allocatable capacity at least cost.
	Workloads []Workload `json:"workloads,omitempty"`
	// Requirements narrow the pool's.
	Requirements []Requirement     `json:"requirements,omitempty"`
	Tags         map[string]string `json:"tags,omitempty"`
	// MaxHourlyPrice caps the price of each machine, in dollars.
	MaxHourlyPrice Price `json:"maxHourlyPrice,omitempty"`
	// AllOrNothing launches all machines in one type and zone, or none.
	AllOrNothing bool `json:"allOrNothing,omitempty"`
	// Deadline is how long the request may take to fill. The default is 1h.
	Deadline Duration `json:"deadline,omitempty"`
	// Lease ends the machines this long after the later of first launch and last send. Never takes a lease away.
	Lease Duration `json:"lease,omitempty"`
	// RunnerImage boots the machines as GitHub Actions runners. A RunnerProfile of NodePool must have that image.
	RunnerImage RunnerImage `json:"runnerImage,omitempty"`
	// OnLoss is Report, the default, or End, which ends the rest of a Fulfilled request that loses a machine.
	OnLoss LossPolicy `json:"onLoss,omitempty"`
}

// LossPolicy says what a Fulfilled request does when it loses a machine.
type LossPolicy string

// The loss policies.
const (
	ReportOnLoss LossPolicy = "Report"
	EndOnLoss    LossPolicy = "End"
)

// Workload is a number of identical replicas.
type Workload struct {
	Name string `json:"name"`
	// Count is the number of replicas. The default is 1.
	Count     int       `json:"count,omitempty"`
	Resources Resources `json:"resources,omitempty"`
}

// Phase is where a request is in its life.
type Phase string

// The phases.
const (
	// Pending lasts until all of the request's machines are ready.
	Pending Phase = "Pending"
	// Fulfilled requests report a lost machine, and do not replace it.
	Fulfilled Phase = "Fulfilled"
	// Ended requests have no machine left.
	Ended Phase = "Ended"
	// Failed requests were not filled by their deadline.
	Failed Phase = "Failed"
)

// RequestStatus reports a request's progress.
type RequestStatus struct {
	Phase   Phase  `json:"phase"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// HourlyPrice totals the launch prices of the machines in Nodes.
	HourlyPrice Price `json:"hourlyPrice"`
	// Cost is what its machines cost in all, in dollars at launch prices. It is set once the last has ended.
	Cost Price `json:"cost,omitempty"`
	// NodePools lists the pools that it has had machines in.
	NodePools []string `json:"nodePools,omitempty"`
	// Nodes lists the instance ids of the request's machines.
	Nodes []string `json:"nodes,omitempty"`
	// ReadyNodes counts those that are ready, and are not being ended.
	ReadyNodes int `json:"readyNodes"`
	// LeaseEnd is when the machines are ended, unless the request is sent again. It is set while a lease runs.
	LeaseEnd time.Time `json:"leaseEnd,omitzero"`
}

// Delete removes a class, pool, profile, quota, request or claim.
type Delete struct {
	TypeMeta
	Target Ref `json:"target"`
	// Now has a NodePool's Nodes drained all at once, with no room launched first.
	Now bool `json:"now,omitempty"`
}

// Ref implements Manifest.
func (d *Delete) Ref() Ref { return Ref{KindDelete, d.Target.String()} }

// Signal is what a machine reports about itself.
type Signal struct {
	TypeMeta
	Spec SignalSpec `json:"spec"`
}

// Ref implements Manifest.
func (s *Signal) Ref() Ref { return Ref{KindSignal, s.Spec.InstanceID} }

// SignalSpec names the machine and its state.
type SignalSpec struct {
	InstanceID string      `json:"instanceID"`
	State      SignalState `json:"state"`
	// Message says, with SignalFailed, what went wrong.
	Message string `json:"message,omitempty"`
}

// SignalState is what a machine reports.
type SignalState string

// The signals.
const (
	// SignalReady says that the machine has booted.
	SignalReady SignalState = "ready"
	// SignalDrained lets a draining machine be terminated before its grace period ends.
	SignalDrained SignalState = "drained"
	// SignalBusy says that a runner has taken its job.
	SignalBusy SignalState = "busy"
	// SignalFailed terminates the machine, as one that failed to boot.
	SignalFailed SignalState = "failed"
	// SignalDone terminates the machine.
	SignalDone SignalState = "done"
)
