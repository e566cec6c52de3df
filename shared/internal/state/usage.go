package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Tally counts claims. Each change of a claim changes its tallies in the same transaction.
type Tally struct {
	// Machines counts all claims. Active leaves out those that are ending.
	Machines int `json:"machines,omitempty"`
	Active   int `json:"active,omitempty"`
	// Ready and Drifted count active claims.
	Ready   int `json:"ready,omitempty"`
	Drifted int `json:"drifted,omitempty"`
	// Used totals all claims: a machine counts until EC2 says that it is terminated.
	Used resources.Vector `json:"used,omitzero"`
}

func (t Tally) plus(o Tally, times int) Tally {
	return Tally{
		t.Machines + times*o.Machines, t.Active + times*o.Active, t.Ready + times*o.Ready,
		t.Drifted + times*o.Drifted, t.Used.Plus(o.Used.Times(times)),
	}
}

// Usage is a pool's account. Every launch and every change of a tally is
// conditional on its version, which is what makes limits hard.
type Usage struct {
	Versioned
	Pool string `json:"pool"`
	Tally
	// Open holds a reservation for each launch that is not closed.
	Open map[string]Reservation `json:"open,omitempty"`
	// Classes, Templates and Profiles count the claims that need each.
	Classes   map[string]int `json:"classes,omitempty"`
	Templates map[string]int `json:"templates,omitempty"`
	Profiles  map[string]int `json:"profiles,omitempty"`
	Boots     Boots          `json:"boots,omitzero"`
	// Wait is why a static pool is not getting on.
	Wait Wait `json:"wait,omitzero"`
}

// Reservation is the worst that an open launch can still add, and what it pins.
type Reservation struct {
	Count     int              `json:"count"`
	Each      resources.Vector `json:"each"`
	Basis     Basis            `json:"basis"`
	Class     string           `json:"class"`
	Profile   string           `json:"profile,omitempty"`
	Templates []string         `json:"templates,omitempty"`
}

// Committed is what the pool uses and what its open launches might.
func (u *Usage) Committed() resources.Vector {
	total := u.Used
	for _, r := range u.Open {
		total = total.Plus(r.Each.Times(r.Count))
	}
	return total
}

// Idle reports whether the pool has no machine and no open launch.
func (u *Usage) Idle() bool { return u.Machines == 0 && len(u.Open) == 0 }

// NeedsClass reports whether a machine or an open launch is of a class.
func (u *Usage) NeedsClass(name string) bool {
	return u.Classes[name] > 0 || u.anyOpen(func(r Reservation) bool { return r.Class == name })
}

// NeedsTemplate is NeedsClass for a launch template.
func (u *Usage) NeedsTemplate(name string) bool {
	return u.Templates[name] > 0 || u.anyOpen(func(r Reservation) bool { return slices.Contains(r.Templates, name) })
}

// NeedsProfile is NeedsClass for an instance profile.
func (u *Usage) NeedsProfile(name string) bool {
	return u.Profiles[name] > 0 || u.anyOpen(func(r Reservation) bool { return r.Profile == name })
}

// Behind reports whether an open launch may still add machines of another basis.
func (u *Usage) Behind(basis Basis) bool {
	return u.anyOpen(func(r Reservation) bool { return r.Basis != basis })
}

func (u *Usage) anyOpen(is func(Reservation) bool) bool {
	for _, r := range u.Open {
		if is(r) {
			return true
		}
	}
	return false
}

// Boots counts the failed boots in a row. A good boot or an edit starts it again.
type Boots struct {
	Failed int       `json:"failed"`
	Basis  Basis     `json:"basis"`
	Cause  string    `json:"cause"`
	Pauses int       `json:"pauses,omitempty"`
	Resume time.Time `json:"resume,omitzero"`
}

const (
	bootFailuresToPause = 3
	firstPause          = 2 * time.Minute
	longestPause        = time.Hour
)

// Failing reports whether machines of a basis keep failing to boot.
func (b Boots) Failing(basis Basis) bool {
	return b.Basis.launchesLike(basis) && b.Failed >= bootFailuresToPause
}

// Describe says what is wrong and the way out.
func (b Boots) Describe() string {
	return fmt.Sprintf("%d machines in a row failed to boot, the last with: %s; fix the cause, or edit the class or pool", b.Failed, b.Cause)
}

// launchesLike ignores the pool's hash, which an upgrade changes.
func (b Basis) launchesLike(o Basis) bool {
	b.PoolHash = o.PoolHash
	return b == o
}
