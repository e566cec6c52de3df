package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// ClaimCounts counts claims. Each change of a claim changes the counts in the same transaction.
type ClaimCounts struct {
	// Machines counts all claims. Active leaves out those that are ending.
	Machines int `json:"machines,omitempty"`
	Active   int `json:"active,omitempty"`
	// Ready and Drifted count active claims.
	Ready   int `json:"ready,omitempty"`
	Drifted int `json:"drifted,omitempty"`
	// Used totals all claims: a machine counts until EC2 says that it is terminated.
	Used resources.Vector `json:"used,omitzero"`
}

func (t ClaimCounts) plus(o ClaimCounts, times int) ClaimCounts {
	return ClaimCounts{
		t.Machines + times*o.Machines, t.Active + times*o.Active, t.Ready + times*o.Ready,
		t.Drifted + times*o.Drifted, t.Used.Plus(o.Used.Times(times)),
	}
}

// Usage is what a pool uses. Every launch and every change of its counts is
// conditional on its version, which is what makes limits hard.
type Usage struct {
	Versioned
	Pool string `json:"pool"`
	ClaimCounts
	// InFlight has an entry for each launch that is not closed.
	InFlight map[string]InFlightLaunch `json:"open,omitempty"`
	// Classes, Templates and Profiles count the claims that need each.
	Classes      map[string]int `json:"classes,omitempty"`
	Templates    map[string]int `json:"templates,omitempty"`
	Profiles     map[string]int `json:"profiles,omitempty"`
	BootFailures BootFailures   `json:"boots,omitzero"`
	// Blocked is why a static pool cannot launch the machines that it lacks. Stalled is why a pool's roll or deletion stands still.
	Blocked Reason      `json:"wait,omitzero"`
	Stalled Reason      `json:"stalled,omitzero"`
	Static  StaticIndex `json:"staticIndex,omitzero"`
	// Stranded is when a move last began to evict pods for which there was no room.
	Stranded time.Time `json:"stranded,omitzero"`
	// Impaired lists the active machines that fail their status checks.
	Impaired   []string   `json:"impaired,omitempty"`
	Nodes      NodeIndex  `json:"nodes,omitzero"`
	Contention Contention `json:"contended,omitempty"`
	// Head is the oldest request that waits for the pool's own limits. It is kept only while pods wait for them too.
	Head        Position    `json:"head,omitzero"`
	PodsWaiting PodsWaiting `json:"podsWaiting,omitzero"`
	// BlockedSince is when a static pool began to wait for the limits in Blocked.
	BlockedSince time.Time     `json:"blockedSince,omitzero"`
	Standby      StandbyIndex  `json:"standby,omitzero"`
	OnDemand     OnDemandIndex `json:"onDemand,omitzero"`
	// Allowances has an entry for each quota that the pool is under.
	Allowances map[string]Allowance `json:"allowances,omitempty"`
	Totals     Totals               `json:"totals,omitzero"`
	// FrozenUntil is the pool's copy of the LaunchFreeze.
	FrozenUntil time.Time `json:"frozenUntil,omitzero"`
}

// InFlightLaunch is the most that an open launch can still add, and the resources that it needs kept.
type InFlightLaunch struct {
	Owner     OwnerKind        `json:"owner,omitempty"`
	Count     int              `json:"count"`
	Each      resources.Vector `json:"each"`
	Config    ConfigVersion    `json:"basis"`
	Class     string           `json:"class"`
	Profile   string           `json:"profile,omitempty"`
	Templates []string         `json:"templates,omitempty"`
	// OnDemand is the key in OnDemandIndex that its machines are likely to get, if any.
	OnDemand string `json:"onDemand,omitempty"`
	// Order is that of its ClaimTemplate.
	Order string `json:"order,omitempty"`
	// Created is when the launch began, and Error why it is still unsettled.
	Created time.Time `json:"created,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// Frozen reports whether the teardown has stopped launches.
func (u *Usage) Frozen(now time.Time) bool { return now.Before(u.FrozenUntil) }

// Reserves reports whether the usage is of the same moment as a launch: it holds room for just those machines that have no claim yet.
func (u *Usage) Reserves(l *Launch) bool {
	reserved, open := u.InFlight[l.ID]
	return open && !l.IsClosed() && (l.Recorded == 0 || reserved.Count == len(l.Result.Instances)-l.Recorded)
}

// Committed is what the pool uses and what its open launches might.
func (u *Usage) Committed() resources.Vector {
	total := u.Used
	for _, r := range u.InFlight {
		total = total.Plus(r.Each.Times(r.Count))
	}
	return total
}

// Idle reports whether the pool has no machine, open launch or move.
func (u *Usage) Idle() bool { return u.Machines == 0 && len(u.InFlight)+len(u.Static.Moves) == 0 }

// NeedsClass reports whether a machine or an open launch is of a class.
func (u *Usage) NeedsClass(name string) bool {
	return u.Classes[name] > 0 || u.anyInFlight(func(r InFlightLaunch) bool { return r.Class == name })
}

// NeedsTemplate is NeedsClass for a launch template.
func (u *Usage) NeedsTemplate(name string) bool {
	return u.Templates[name] > 0 || u.anyInFlight(func(r InFlightLaunch) bool { return slices.Contains(r.Templates, name) })
}

// NeedsProfile is NeedsClass for an instance profile.
func (u *Usage) NeedsProfile(name string) bool {
	return u.Profiles[name] > 0 || u.anyInFlight(func(r InFlightLaunch) bool { return r.Profile == name })
}

// HasStaleLaunch reports whether an open launch may still add machines from another version of the pool or class.
func (u *Usage) HasStaleLaunch(version ConfigVersion) bool {
	return u.anyInFlight(func(r InFlightLaunch) bool { return r.Config != version })
}

func (u *Usage) anyInFlight(is func(InFlightLaunch) bool) bool {
	for _, r := range u.InFlight {
		if is(r) {
			return true
		}
	}
	return false
}

// BootFailures counts the failed boots in a row. A good boot or an edit starts it again.
type BootFailures struct {
	Failed int           `json:"failed"`
	Config ConfigVersion `json:"basis"`
	Cause  string        `json:"cause"`
	Pauses int           `json:"pauses,omitempty"`
	Resume time.Time     `json:"resume,omitzero"`
	// EarlyExits is set if some of them turned ready, and then ended themselves at once.
	EarlyExits bool `json:"earlyExits,omitempty"`
}

const bootFailuresToPause = 3

// With its jitter, the longest pause is an hour.
var pauseBackoff = backoff.Policy{Base: 2 * time.Minute, Cap: 40 * time.Minute}

// Failing reports whether machines launched from a version keep failing to boot.
func (b BootFailures) Failing(version ConfigVersion) bool {
	return b.Config.sameSpec(version) && b.Failed >= bootFailuresToPause
}

// Paused reports whether the pool is waiting before it tries another launch.
func (b BootFailures) Paused(version ConfigVersion, now time.Time) bool {
	return b.Failing(version) && now.Before(b.Resume)
}

// Describe says what is wrong and the way out.
func (b BootFailures) Describe() string {
	return fmt.Sprintf("%d machines in a row failed to boot, the last with: %s; fix the cause, or edit the class or pool", b.Failed, b.Cause)
}

// sameSpec ignores the pool's hash, which an upgrade changes.
func (b ConfigVersion) sameSpec(o ConfigVersion) bool {
	b.PoolHash = o.PoolHash
	return b == o
}
