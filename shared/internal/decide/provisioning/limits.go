package provisioning

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// withinLimits drops the largest candidates, then lowers the count, until the worst case fits.
func (s *search) withinLimits(tier []option) ([]option, int, state.Reason) {
	room := s.tx.Headroom(s.pool).Minus(s.demand.ReservedHeadroom)
	holds := func(t *instancetype.Type, f offering) int {
		n, _ := room.Holds(state.Size(t.Capacity, f.List))
		return n
	}
	most := 0
	for _, o := range tier {
		for _, f := range o.offerings {
			most = max(most, holds(o.Type, f))
		}
	}
	if most < s.minBatch() {
		return nil, 0, s.limitReached(tier)
	}
	if l, ahead := queueAhead(s.tx, s.pool, s.demand); ahead != "" {
		why := reasonOf(l, "older %s are waiting for room under its limits, and go first: end machines or raise the limits", ahead)
		why.Limits = state.Queues{l.Queue}
		return nil, 0, why
	}
	count := min(s.demand.Count, state.MaxLaunch, most)
	tier = narrow(tier, func(t *instancetype.Type, f offering) bool { return holds(t, f) >= count })
	if s.demand.AllOrNothing { // EC2 is not reliable at all-or-nothing over several types or zones
		tier = []option{{tier[0].Type, tier[0].offerings[:1]}}
	}
	return tier, count, state.Reason{}
}

// limitReached says which limit is in the way. A demand that could not fit even if no machine ran does not queue for it.
// One that lacks room in its pool queues there alone, so it does not hold back a quota's room that it could not use.
func (s *search) limitReached(tier []option) state.Reason {
	limits := s.tx.LimitsOn(s.pool)
	left := func(l state.Limit) resources.Vector { return l.Room.Minus(s.demand.ReservedHeadroom) }
	sizeOf := func(o option) resources.Vector { return state.Size(o.Capacity, o.offerings[0].List) }
	i := slices.IndexFunc(tier, func(o option) bool {
		_, _, lacking := s.firstLacking(limits, wholeRoom, sizeOf(o))
		return !lacking
	})
	if i < 0 {
		smallest := sizeOf(tier[0])
		l, scarce, _ := s.firstLacking(limits, wholeRoom, smallest)
		return reasonOf(l, "limits.%s is %s, and the request needs %s at once, so it can never fit: raise the limit, or ask for less",
			scarce, l.Spec[scarce.String()], scarce.Format(smallest[scarce]*int64(s.minBatch())))
	}
	smallest := sizeOf(tier[i])
	l, scarce, _ := s.firstLacking(limits, left, smallest)
	why := reasonOf(l, "limits.%s is %s, counting launches in flight, and leaves no room for %s more: end machines or raise it",
		scarce, l.Spec[scarce.String()], scarce.Format(smallest[scarce]*int64(s.minBatch())))
	if most := mostUnder(l, tier); most < s.demand.largestRequest {
		why.Message += fmt.Sprintf(". It never holds more than %d such machines at once", most)
	}
	if l.IsSpent() {
		why = reasonOf(l, "%s", l.Quota.DescribeSpent())
	}
	why.Limits, why.InTheWay = state.Queues{l.Queue}, s.inTheWay(l, smallest)
	return why
}

// wholeRoom is the room under a limit when no machine runs.
func wholeRoom(l state.Limit) resources.Vector { return resources.Limits(l.Spec) }

// mostUnder returns how many machines of any one of the options a limit would hold if nothing else ran.
func mostUnder(l state.Limit, options []option) (most int) {
	whole := wholeRoom(l)
	for _, o := range options {
		fit, _ := whole.Holds(state.Size(o.Capacity, o.offerings[0].List))
		most = max(most, fit)
	}
	return most
}

// firstLacking returns the first limit whose room does not hold the demand's least launch of a size, and the resource that it lacks.
func (s *search) firstLacking(
	limits []state.Limit, room func(state.Limit) resources.Vector, size resources.Vector,
) (_ state.Limit, scarce resources.Name, lacking bool) {
	for _, l := range limits {
		if fit, scarce := room(l).Holds(size); fit < s.minBatch() {
			return l, scarce, true
		}
	}
	return state.Limit{}, 0, false
}

// reasonOf names the limit's quota, if it has one. The pool is named by the caller.
func reasonOf(l state.Limit, format string, args ...any) state.Reason {
	why := state.Reasonf(LimitReached, format, args...)
	if l.Quota != nil {
		why.Message = fmt.Sprintf("quota %q: %s", l.Quota.Name, why.Message)
	}
	return why
}
