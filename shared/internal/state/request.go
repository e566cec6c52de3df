package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// DefaultDeadline is how long a request that sets none may take to fill.
const DefaultDeadline = time.Hour

const leaseWarning = 10 * time.Minute

// Request is a stored CapacityRequest. One with no UID is the tombstone of a Delete that came first.
type Request struct {
	Versioned
	Identity
	Spec api.RequestSpec `json:"spec,omitzero"`
	// LastSent is the time of the newest copy of the manifest.
	LastSent Sent `json:"lastSent,omitzero"`

	Phase api.Phase `json:"phase"`
	// Waiting is why machines are missing. Loss is the last machine that was lost.
	Waiting Reason `json:"wait,omitzero"`
	Loss    Reason `json:"loss,omitzero"`
	// Termination is set once all of the request's machines are to be ended.
	Termination *Termination `json:"stop,omitempty"`

	ClaimCounts
	// Placed and PlacedReplicas count what has been launched and need not be launched again.
	Placed         int            `json:"placed,omitempty"`
	PlacedReplicas map[string]int `json:"placedWork,omitempty"`
	// Booted is set once any of its machines has been ready.
	Booted bool `json:"booted,omitempty"`
	// InFlight holds, by launch, what its open launches may still add. LaunchError is why one of them is unsettled.
	InFlight    map[string]InFlightAllocation `json:"inFlight,omitempty"`
	LaunchError string                        `json:"launchError,omitempty"`
	// Instances records which machines the request has.
	Instances InstanceLog `json:"instances,omitzero"`
	// Pools lists where the request's claims are.
	Pools []string `json:"pools,omitempty"`
	// Pin holds an all-or-nothing request to where its machines are.
	Pin Pin `json:"pin,omitzero"`

	// StateEvents is kept for a diagnostic request: the states of which EC2's event arrived.
	StateEvents []compute.State `json:"stateEvents,omitempty"`

	FirstLaunch time.Time `json:"firstLaunch,omitzero"`
	// Warned is the lease end that the last Expiring event was about.
	Warned time.Time `json:"warned,omitzero"`
	// Queued is set while the request has a PendingEntry, and Queue says where.
	Queued bool   `json:"queued,omitempty"`
	Queue  string `json:"queue,omitempty"`
	// Spent is what the machines that it no longer has cost it.
	Spent api.Price `json:"spent,omitempty"`
	// Finished is when the last machine went.
	Finished time.Time `json:"finished,omitzero"`

	entries map[string]*PendingEntry
}

// InFlightAllocation is the machines that an open launch may still give a request, and the replicas on each.
type InFlightAllocation struct {
	Count     int            `json:"count"`
	Workloads map[string]int `json:"workloads,omitempty"`
}

// Launches lists the request's open launches.
func (r *Request) Launches() []string {
	return slices.Sorted(maps.Keys(r.InFlight))
}

// Launching reports whether the request has an open launch.
func (r *Request) Launching() bool { return len(r.InFlight) > 0 }

// Pin fixes one type in one zone of one pool.
type Pin struct {
	Pool         string `json:"pool"`
	InstanceType string `json:"type"`
	Zone         string `json:"zone"`
}

// Missing is how many machines, or with workloads how many replicas, are still to be launched.
func (r *Request) Missing() int {
	if r.Phase != api.Pending || r.Termination != nil {
		return 0
	}
	if len(r.Spec.Workloads) == 0 {
		return max(r.Spec.Count-r.Placed, 0)
	}
	missing := 0
	for _, w := range r.Spec.Workloads {
		missing += max(w.Count-r.PlacedReplicas[w.Name], 0)
	}
	return missing
}

// Unplanned is Missing, less what open launches may add.
func (r *Request) Unplanned() int {
	unplanned := r.Missing()
	if len(r.Spec.Workloads) > 0 && unplanned > 0 {
		unplanned = 0
		for _, w := range r.UnplannedWorkloads() {
			unplanned += w.Count
		}
		return unplanned
	}
	for _, a := range r.InFlight {
		unplanned -= a.Count
	}
	return max(unplanned, 0)
}

// UnplannedWorkloads returns the replicas that are neither on a machine nor in an open launch.
func (r *Request) UnplannedWorkloads() (workloads []api.Workload) {
	for _, w := range r.Spec.Workloads {
		w.Count -= r.PlacedReplicas[w.Name]
		for _, a := range r.InFlight {
			w.Count -= a.Count * a.Workloads[w.Name]
		}
		if w.Count > 0 {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// NeedsLaunch reports whether a worker should start launching for the request now.
func (r *Request) NeedsLaunch(now time.Time) bool { return r.CanOverlap(nil, now) }

// CanOverlap reports whether the worker that opened some launches may open another beside them.
// No other worker does, because two would each pack the same workloads.
func (r *Request) CanOverlap(own []string, now time.Time) bool {
	foreign := slices.ContainsFunc(r.Launches(), func(id string) bool { return r.Spec.AllOrNothing || !slices.Contains(own, id) })
	return !foreign && !now.Before(r.Waiting.RetryAt) && r.Unplanned() > 0
}

// Visible reports whether users see the request: a deleted one goes with its last machine.
func (r *Request) Visible() bool { return r.UID != "" && (!r.Deleting() || r.Finished.IsZero()) }

func (r *Request) deadline() time.Time {
	if r.Phase != api.Pending {
		return never
	}
	return r.Created.Add(cmp.Or(r.Spec.Deadline.Value(), DefaultDeadline))
}

// LeaseEnd returns when the lease runs out, or zero if none is running.
func (r *Request) LeaseEnd() time.Time {
	if r.LastSent.Time.After(r.FirstLaunch) && !r.FirstLaunch.IsZero() {
		return after(r.LastSent.Time, r.Spec.Lease.Value())
	}
	return after(r.FirstLaunch, r.Spec.Lease.Value())
}

func (r *Request) warnAt() time.Time {
	if r.Warned.Equal(r.LeaseEnd()) {
		return never
	}
	return after(r.LeaseEnd(), -leaseWarning)
}

// Due implements Scheduled.
func (r *Request) Due(now time.Time) time.Time {
	switch {
	case !r.Finished.IsZero() || r.Termination != nil && r.Active == 0:
		return never
	case r.Termination != nil:
		return now
	}
	retry := r.Waiting.RetryAt
	if r.NeedsLaunch(now) && !r.Queued {
		retry = now
	}
	return earliest(r.deadline(), r.warnAt(), r.LeaseEnd(), retry)
}

// Expires implements Expiring.
func (r *Request) Expires() time.Time {
	if r.Deleted.After(r.Finished) && !r.Finished.IsZero() {
		return r.Deleted.Add(Retention)
	}
	return after(r.Finished, Retention)
}
