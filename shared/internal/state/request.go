package state

import (
	"cmp"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

const (
	defaultDeadline = time.Hour
	leaseWarning    = 10 * time.Minute
)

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
	// Placed and PlacedWork count what has been launched and need not be launched again.
	Placed         int            `json:"placed,omitempty"`
	PlacedReplicas map[string]int `json:"placedWork,omitempty"`
	// Booted is set once any of its machines has been ready.
	Booted bool `json:"booted,omitempty"`
	// Launch is the open launch, of which there is at most one.
	Launch string `json:"launch,omitempty"`
	// Pools lists where the request's claims are.
	Pools []string `json:"pools,omitempty"`
	// Pin holds an all-or-nothing request to where its machines are.
	Pin Pin `json:"pin,omitzero"`

	FirstLaunch time.Time `json:"firstLaunch,omitzero"`
	// Warned is the lease end that the last Expiring event was about.
	Warned time.Time `json:"warned,omitzero"`
	// Queued is set while the request has a PendingEntry.
	Queued bool `json:"queued,omitempty"`
	// Finished is when the last machine went.
	Finished time.Time `json:"finished,omitzero"`

	entry PendingEntry
}

// Pin fixes one type in one zone of one pool.
type Pin struct {
	Pool         string `json:"pool"`
	InstanceType string `json:"type"`
	Zone         string `json:"zone"`
}

// PendingEntry is a request's place in the pending queue. It is written along with
// the request, whose version guards it.
type PendingEntry struct {
	Versioned
	Request string    `json:"request"`
	Created time.Time `json:"created"`
	// SchedulingKey is equal for requests that the same machines would suit, and Reason is what they last showed.
	SchedulingKey string `json:"fit"`
	Reason        string `json:"reason"`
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

// NeedsLaunch reports whether a launch should be planned for the request now.
func (r *Request) NeedsLaunch(now time.Time) bool {
	return r.Missing() > 0 && r.Launch == "" && !now.Before(r.Waiting.RetryAt)
}

// Visible reports whether users see the request: a deleted one goes with its last machine.
func (r *Request) Visible() bool { return r.UID != "" && (!r.Deleting() || r.Finished.IsZero()) }

func (r *Request) deadline() time.Time {
	if r.Phase != api.Pending {
		return never
	}
	return r.Created.Add(cmp.Or(r.Spec.Deadline.Value(), defaultDeadline))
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
