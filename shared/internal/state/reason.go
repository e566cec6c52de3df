package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
)

// Reason says why something cannot go on yet, as a condition does.
type Reason struct {
	Code    string `json:"reason"`
	Message string `json:"message"`
	// RetryAt, if set, is the earliest time to try again.
	RetryAt time.Time `json:"until,omitzero"`
	// Retries counts the transient failures in a row. It is stored with the demand, so other traffic does not reset its backoff.
	Retries int `json:"retries,omitempty"`
	// Limits names the queues of the pools and quotas in which freed room would let the demand launch.
	Limits PoolSet `json:"limits,omitempty"`
	// InTheWay holds, between spaces, the ids of standby machines that should give way to the demand. It is not stored.
	InTheWay string `json:"-"`
}

// Reasonf returns a Reason with a formatted message.
func Reasonf(code, format string, args ...any) Reason {
	return Reason{Code: code, Message: fmt.Sprintf(format, args...)}
}

var launchBackoff = backoff.Policy{Base: time.Second, Cap: 32 * time.Second}

// WithBackoff marks a reason as a transient failure. Storing it sets RetryAt by the failures that came before.
func (r Reason) WithBackoff() Reason {
	r.Retries, r.RetryAt = 1, never
	return r
}

// after returns the reason to store in place of a previous one. Demands that fail together get the same jitter, and so stay in one call.
func (r Reason) after(previous Reason, now time.Time) Reason {
	r.InTheWay = ""
	if r.Retries > 0 && r.RetryAt.IsZero() {
		r.Retries += previous.Retries
		r.RetryAt = now.Add(launchBackoff.Delay(previous.Retries, now.Format(time.RFC3339Nano)))
	}
	return r
}

// PoolSet is a few pools' names, joined by commas so that a Reason can be compared.
type PoolSet string

// maxPoolSet bounds the usage items that one waiting request adds to a transaction.
const maxPoolSet = 8

// Names lists the set.
func (s PoolSet) Names() []string {
	return strings.FieldsFunc(string(s), func(r rune) bool { return r == ',' })
}

// Has reports whether a pool is in the set.
func (s PoolSet) Has(pool string) bool { return slices.Contains(s.Names(), pool) }

// With returns the set with another's pools added, as far as there is room.
func (s PoolSet) With(other PoolSet) PoolSet {
	names := s.Names()
	for _, name := range other.Names() {
		if len(names) < maxPoolSet && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return PoolSet(strings.Join(names, ","))
}
