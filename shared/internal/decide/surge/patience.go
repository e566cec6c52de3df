package surge

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Patience says how long a drain may wait for a successor.
type Patience int

// The degrees.
const (
	// None is for a machine that is broken, or that somebody has told to go now.
	None Patience = iota
	// UntilDeadline is for one that ends soon in any case. Its successors all start at once, whatever maxSurge says.
	UntilDeadline
	// Bounded is for one that must go. A pod whose successor fails is evicted all the same.
	Bounded
	// Unbounded is for one that goes by our own choice. Such a pod stays.
	Unbounded
)

// nearDeadline is too little time to start successors in turn.
const nearDeadline = 10 * time.Minute

// announced are the reasons, besides those of a move with room first, that leave a machine sound until its drain ends.
var announced = []state.TerminationReason{
	state.Underutilized, state.Drifted, state.DaemonSetDoesNotFit, state.Displaced, state.Replaced, state.ScaledDown,
	state.Expired, state.ScheduledMaintenance, state.SpotInterrupted, state.ReservationInterrupted,
}

// PatienceOf returns that of an ending machine.
func PatienceOf(c *state.NodeClaim, now time.Time) Patience {
	switch t := c.Termination; {
	case t.AwaitsRoom():
		return Unbounded
	case !t.RoomFirst && !slices.Contains(announced, t.Reason):
		return None
	case !t.Deadline.IsZero() && t.Deadline.Sub(now) < nearDeadline:
		return UntilDeadline
	case t.Reason == state.Replaced && !c.Expired:
		return Unbounded
	}
	return Bounded
}
