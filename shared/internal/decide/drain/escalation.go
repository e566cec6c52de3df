package drain

import (
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Escalation returns a reason that a machine has gained while its pods wait for room. No move would take it up, since the machine already drains.
// Expiry and a pool's deletion matter only once the drain is stuck, and has no deadline or one that the step puts off.
func Escalation(in Input, step Step) state.Escalation {
	c := in.Claim
	if !c.Termination.RoomFirst {
		return state.Escalation{}
	}
	endless := c.Termination.Deadline.IsZero() || !step.Postpone.IsZero()
	n, pool := in.Cluster.Node(c.Node.Name), in.Config.PoolRecord(c.Pool)
	switch expiry := c.ExpiresAt(); {
	case n != nil && n.DeletionTimestamp != nil:
		return state.Escalation{Reason: state.NodeDeleted, Message: "its Node was deleted"}
	case pool.DrainNow:
		return state.Escalation{Reason: state.Deleted, Message: "its pool was deleted"}
	case !c.Termination.AwaitsRoom() || !c.Node.Stuck || !endless || in.Config.UsageOf(c.Pool).HasJustStranded(in.Now):
	case pool.Deleting():
		return state.Escalation{Reason: state.Deleted, Message: "its pool was deleted", RoomFirst: true}
	case !expiry.IsZero() && !in.Now.Before(expiry):
		return state.Escalation{Reason: state.Expired, Message: fmt.Sprintf("it has outlived its expireAfter of %s", c.Spec.ExpireAfter), RoomFirst: true}
	}
	return state.Escalation{}
}
