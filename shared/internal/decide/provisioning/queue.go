package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// BehindOthers reports whether a pool's headroom is kept from a demand, for the head of a pending queue.
func BehindOthers(tx *state.Txn, pool *state.Pool, d Demand) bool {
	_, ahead := queueAhead(tx, pool, d)
	return ahead != ""
}

func (s *search) behindOthers() bool { return BehindOthers(s.tx, s.pool, s.demand) }

// queueAhead returns the first of the pool's limits for which something older waits, and what that is, in the plural.
func queueAhead(tx *state.Txn, pool *state.Pool, d Demand) (_ state.Limit, ahead string) {
	limits, own := tx.LimitsOn(pool), tx.UsageOf(pool.Name)
	for _, l := range limits {
		position := positionOf(tx, d, l, limits)
		switch {
		case behindRequests(l, own, d, position):
			return l, "requests"
		case tx.PodsIn(l.Queue).Before(position):
			return l, "pods"
		case l.Quota != nil && slices.ContainsFunc(l.Usages, func(u *state.Usage) bool { return u.PositionIn(l.Quota).Before(position) }):
			return l, "static pools"
		}
	}
	return state.Limit{}, ""
}

// positionOf returns a demand's place in the queue for one of its pool's limits. That of a standby is unset: the last.
func positionOf(tx *state.Txn, d Demand, l state.Limit, all []state.Limit) (position state.Position) {
	switch {
	case d.Owner == state.OwnedByStaticPool && l.Quota != nil:
		return all[0].Usages[0].PositionIn(l.Quota)
	case d.Owner == state.OwnedByPods:
		// Pods wait in one queue at a time, and keep their age as they move to the next.
		for _, other := range all {
			if pods := tx.PodsIn(other.Queue); pods.Before(position) {
				position = pods
			}
		}
		return position
	default:
		return d.Position
	}
}

func behindRequests(l state.Limit, own *state.Usage, d Demand, position state.Position) bool {
	switch {
	case d.HeadOf == l.Queue:
		return false
	case l.Quota == nil:
		passes := d.Owner == state.OwnedByPods && !own.Head.IsZero() && position.Before(own.Head)
		return own.Contention == state.Contended && !passes
	case d.Owner == state.OwnedByRequest && d.HeadOf == "":
		return !l.Quota.Head.IsZero() // it joins the queue, which is served in order
	default:
		// It goes by its age. Otherwise the heads of two queues could each wait for the other.
		return l.Quota.Head.Before(position)
	}
}
