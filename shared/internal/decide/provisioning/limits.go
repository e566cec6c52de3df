package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// withinLimits drops the largest candidates, then lowers the count, until the worst case fits.
func (s *search) withinLimits(tier []option) ([]option, int, state.Reason) {
	room := s.tx.Headroom(s.pool).Minus(s.demand.ReservedHeadroom)
	holds := func(t *instancetype.Type, f offering) int {
		n, _ := room.Holds(state.Size(t.Capacity, f.price))
		return n
	}
	most := 0
	for _, o := range tier {
		most = max(most, holds(o.Type, o.offerings[0]))
	}
	if most < s.minBatch() {
		return nil, 0, s.limitReached(room, tier)
	}
	if s.behindOthers() {
		why := state.Reasonf(LimitReached, "older requests are waiting for room under its limits, and go first: end machines or raise the limits")
		why.Limits = state.PoolSet(s.pool.Name)
		return nil, 0, why
	}
	count := min(s.demand.Count, state.MaxLaunch, most)
	tier = narrow(tier, func(t *instancetype.Type, f offering) bool { return holds(t, f) >= count })
	if s.demand.AllOrNothing { // EC2 is not reliable at all-or-nothing over several types or zones
		tier = []option{{tier[0].Type, tier[0].offerings[:1]}}
	}
	return tier, count, state.Reason{}
}

// behindOthers reports whether the pool's headroom is kept for the head of its pending queue.
func (s *search) behindOthers() bool {
	return s.tx.UsageOf(s.pool.Name).Contention == state.Contended && s.demand.HeadOf != s.pool.Name
}

// limitReached says which limit is in the way. A demand that even an empty pool could not hold does not queue for it.
func (s *search) limitReached(room resources.Vector, tier []option) state.Reason {
	limits := resources.Limits(s.pool.Spec.Limits)
	sizeOf := func(o option) resources.Vector { return state.Size(o.Capacity, o.offerings[0].price) }
	i := slices.IndexFunc(tier, func(o option) bool {
		n, _ := limits.Holds(sizeOf(o))
		return n >= s.minBatch()
	})
	if i < 0 {
		smallest := sizeOf(tier[0])
		_, scarce := limits.Holds(smallest)
		return state.Reasonf(LimitReached, "limits.%s is %s, and the request needs %s at once, so it can never fit: raise the limit, or ask for less",
			scarce, s.pool.Spec.Limits[scarce.String()], scarce.Format(smallest[scarce]*int64(s.minBatch())))
	}
	smallest := sizeOf(tier[i])
	_, scarce := room.Holds(smallest)
	why := state.Reasonf(LimitReached, "limits.%s is %s, counting launches in flight, and leaves no room for %s more: end machines or raise it",
		scarce, s.pool.Spec.Limits[scarce.String()], scarce.Format(smallest[scarce]*int64(s.minBatch())))
	why.Limits = state.PoolSet(s.pool.Name)
	return why
}
