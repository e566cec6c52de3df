package provisioning

import (
	"cmp"
	"slices"
	"sort"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// minValues returns the requirements that ask for variety, but for those whose value the planner has chosen itself.
func (s *search) minValues() []api.Requirement {
	return slices.DeleteFunc(slices.Concat(s.ofType, s.ofOffering), func(r api.Requirement) bool {
		ofZone := r.Key == requirement.Zone || r.Key == requirement.ZoneID
		return r.MinValues == nil || s.demand.typePinned || ofZone && s.demand.zonePinned
	})
}

// checkMinValues holds the cheapest available types to minValues, and returns all that are available, or nil if there is no
// minValues. It comes before expensive spot is dropped, or a spot pool would pay on-demand prices for variety.
func (s *search) checkMinValues(options []option) (varied []option, _ state.Reason) {
	if len(s.minValues()) == 0 {
		return nil, state.Reason{}
	}
	options, why := s.available(options)
	sortByPrice(options)
	return options, cmp.Or(why, s.unmetMinValues(options[:min(len(options), maxTypes)]))
}

// withinLimitsAndMinValues is withinLimits, with the count lowered until the types that the limits allow still meet minValues.
func (s *search) withinLimitsAndMinValues(tier, varied []option) ([]option, int, state.Reason) {
	fitting, count, why := s.withinLimits(tier)
	// A reservation is for one type, and so is an all-or-nothing call.
	if count == 0 || varied == nil || s.demand.AllOrNothing || tier[0].offerings[0].capacity == compute.Reserved {
		return fitting, count, why
	}
	unmetAt := func(n int) state.Reason {
		allowed, _, _ := s.forCount(n).withinLimits(varied)
		return s.unmetMinValues(allowed[:min(len(allowed), maxTypes)])
	}
	if most := sort.Search(count, func(i int) bool { return unmetAt(i+1).Code != "" }); most > 0 {
		return s.forCount(most).withinLimits(tier)
	}
	return nil, 0, s.tooFewWithinLimits(varied, unmetAt(1))
}

// tooFewWithinLimits explains a minValues that only the limits keep from being met. If freed room would do, the demand waits for it.
func (s *search) tooFewWithinLimits(varied []option, unmet state.Reason) state.Reason {
	unmet.Message = "within the limits, " + unmet.Message
	limits, room := s.tx.LimitsOn(s.pool), s.tx.Headroom(s.pool).Minus(s.demand.ReservedHeadroom)
	whenEmpty := narrow(varied, func(t *instancetype.Type, f offering) bool {
		_, _, lacking := s.firstLacking(limits, wholeRoom, state.Size(t.Capacity, f.List))
		return !lacking
	})
	crowdedOut := narrow(whenEmpty, func(t *instancetype.Type, f offering) bool {
		fit, _ := room.Holds(state.Size(t.Capacity, f.List))
		return fit == 0
	})
	if len(crowdedOut) == 0 || s.unmetMinValues(whenEmpty).Code != "" {
		return unmet
	}
	why := s.limitReached(crowdedOut)
	why.Message += "; " + unmet.Message
	return why
}

// unmetMinValues returns a requirement for which the options offer too few values.
func (s *search) unmetMinValues(options []option) (why state.Reason) {
	for _, r := range s.minValues() {
		values := map[string]bool{}
		for _, o := range options {
			if value, ok := o.Labels[r.Key]; ok {
				values[value] = true
			}
			for _, f := range o.offerings {
				if value, ok := f.labels[r.Key]; ok {
					values[value] = true
				}
			}
		}
		if len(values) < *r.MinValues {
			return state.Reasonf(MinValuesNotMet, "the cheapest %d types offer %d values of %s, and minValues is %d: lower it, or loosen the requirements",
				len(options), len(values), r.Key, *r.MinValues)
		}
	}
	return why
}
