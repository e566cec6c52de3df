package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	// MaxLaunch is the most machines in one call.
	MaxLaunch = 500
	// MaxAllocations is the most requests that share a launch. With a page of claims they fill a transaction.
	MaxAllocations = 25

	// tokenLife is how long EC2 is trusted to remember a client token.
	tokenLife = 30 * time.Minute
	// visibleAfter is how long EC2 may take to show the machines of an attempt.
	visibleAfter = 10 * time.Minute
	// recordTimeout is how long the worker that settled a launch is given to record it.
	recordTimeout = 5 * time.Second
)

var replayBackoff = backoff.Policy{Base: 10 * time.Second, Cap: 80 * time.Second}

// Launch is one CreateFleet call, stored before it is made. It holds all that
// any worker needs to repeat the call and to record its outcome.
type Launch struct {
	Versioned
	// ID is also the client token.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	// Attempts counts the calls that were, or may have been, made.
	Attempts    int       `json:"attempts"`
	LastAttempt time.Time `json:"lastAttempt"`
	// Refused lists the attempts that are known to have done nothing.
	Refused []int `json:"refused,omitempty"`

	Call          compute.Call              `json:"call,omitzero"`
	Templates     []launchtemplate.Template `json:"templates,omitempty"`
	Allocations   []Allocation              `json:"shares,omitempty"`
	ClaimTemplate ClaimTemplate             `json:"origin,omitzero"`
	// Shares, if set, holds the share of each machine in turn, in place of the ClaimTemplate's.
	Shares []map[string]int `json:"eachShare,omitempty"`
	// Candidates is sorted by price.
	Candidates []Candidate `json:"candidates,omitempty"`

	// Result settles the launch. Recorded counts its machines that have had a claim.
	Result   *compute.Result `json:"result,omitempty"`
	Recorded int             `json:"recorded,omitempty"`
	Closed   time.Time       `json:"closed,omitzero"`
}

// ShareOf returns the pods or workloads that one of the launch's machines is for, by its index.
func (l *Launch) ShareOf(machine int) map[string]int {
	if machine < len(l.Shares) {
		return l.Shares[machine]
	}
	return l.ClaimTemplate.Workloads
}

// Allocation is a number of a launch's machines and who they are for. Allocations are served in order.
type Allocation struct {
	Request string `json:"request,omitempty"`
	UID     string `json:"uid,omitempty"`
	Count   int    `json:"count"`
}

// Candidate is an instance type that a launch may get.
type Candidate struct {
	Name        string             `json:"name"`
	Labels      requirement.Labels `json:"labels"`
	Capacity    resources.Vector   `json:"capacity"`
	Allocatable resources.Vector   `json:"allocatable"`
	Extended    resources.Extended `json:"extended,omitempty"`
	// Offerings is sorted by price.
	Offerings []Offering `json:"offers"`
}

// Offering is a candidate in one zone.
type Offering struct {
	Zone        string              `json:"zone"`
	ZoneID      string              `json:"zoneID"`
	Subnet      string              `json:"subnet"`
	Price       price.List          `json:"price"`
	Extras      price.Extras[int64] `json:"extras,omitzero"`
	Template    string              `json:"template,omitempty"`
	Reservation string              `json:"reservation,omitempty"`
}

// Size is what one machine counts against limits.
func Size(capacity resources.Vector, list price.List) resources.Vector {
	capacity[resources.Nodes], capacity[resources.HourlyPrice] = 1, int64(list)
	return capacity
}

// MaxSize is the most that one of the launch's machines can count against limits.
func (l *Launch) MaxSize() (worst resources.Vector) {
	for _, c := range l.Candidates {
		for _, o := range c.Offerings {
			worst = worst.Max(Size(c.Capacity, o.Price))
		}
	}
	return worst
}

// CapacityType is how the launch's machines are paid for.
func (l *Launch) CapacityType() compute.CapacityType {
	return compute.CapacityType(l.ClaimTemplate.Labels[requirement.CapacityType])
}

// RequestNames lists the requests that the launch serves.
func (l *Launch) RequestNames() []string {
	var names []string
	for _, s := range l.Allocations {
		if s.Request != "" {
			names = append(names, s.Request)
		}
	}
	return names
}

// IsClosed reports whether all of the launch's machines have had a claim.
func (l *Launch) IsClosed() bool { return !l.Closed.IsZero() }

// Replayable reports whether the token can still be trusted.
func (l *Launch) Replayable(now time.Time) bool { return now.Sub(l.Created) < tokenLife }

// NextTry is when a worker that finds the launch unsettled should act on it.
func (l *Launch) NextTry(now time.Time) time.Time {
	if l.Replayable(now) {
		return l.LastAttempt.Add(replayBackoff.Delay(l.Attempts-1, l.ID))
	}
	return l.LastAttempt.Add(visibleAfter)
}

// Due implements Scheduled.
func (l *Launch) Due(now time.Time) time.Time {
	switch {
	case l.IsClosed():
		return never
	case l.Result != nil:
		return now.Add(recordTimeout)
	default:
		return l.NextTry(now)
	}
}

// Expires implements Expiring. A closed launch is what proves that a machine with no claim is our orphan.
func (l *Launch) Expires() time.Time { return after(l.Closed, 2*Retention) }
