package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// behindInQuota reports whether a quota's room is kept for something older. Requests and static pools share its queue.
func behindInQuota(l state.Limit, own *state.Usage, d Demand) bool {
	q, position := l.Quota, d.Position
	if d.Owner == state.OwnedByStaticPool {
		position = own.PositionIn(q)
	}
	if slices.ContainsFunc(l.Usages, func(u *state.Usage) bool { return u.PositionIn(q).Before(position) }) {
		return true
	}
	switch {
	case d.HeadOf == l.Queue:
		return false
	case d.HeadOf != "" || d.Owner == state.OwnedByStaticPool:
		// It goes by its age. Otherwise the heads of two queues could each wait for the other.
		return q.Head.Before(position)
	default:
		return !q.Head.IsZero()
	}
}
