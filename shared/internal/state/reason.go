package state

import (
	"fmt"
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
	Limits Queues `json:"limits,omitzero"`
	// InTheWay is set if standby machines should give way to the demand. It is not stored.
	InTheWay *Preemption `json:"-"`
}

// Preemption is the standby machines that hold room under a limit which other demand waits for.
type Preemption struct{ Standbys []*NodeClaim }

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
	r.InTheWay = nil
	if r.Retries > 0 && r.RetryAt.IsZero() {
		r.Retries += previous.Retries
		r.RetryAt = now.Add(launchBackoff.Delay(previous.Retries, now.Format(time.RFC3339Nano)))
	}
	return r
}
