package provisioning

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// maxSpotSpread is how many times its cheapest offering any other may cost, in a spot call with priorities.
const maxSpotSpread = 2

// withinSpotSpread drops the far dearer offerings of such a call, since EC2 then goes by spare capacity first and ignores prices.
// It takes sorted options. They all stay if minValues needs them, or if the demand or the price of on-demand has capped them already.
func (s *search) withinSpotSpread(options []option) []option {
	cheapest := options[0].offerings[0]
	capped := s.demand.MaxPrice != nil || s.ofOffering.Allows(requirement.CapacityType, string(compute.OnDemand))
	if cheapest.capacity != compute.Spot || capped || prioritiesOf(options) == nil {
		return options
	}
	near := narrow(options, func(_ *instancetype.Type, f offering) bool { return f.Rank <= maxSpotSpread*cheapest.Rank })
	if s.unmetMinValues(near).Code != "" {
		return options
	}
	return near
}

// prioritiesOf returns a priority for each Rank in a call, or nil if EC2's own prices put its offerings in the same order.
func prioritiesOf(options []option) map[int64]int {
	var all []Prices
	for _, o := range options {
		for _, f := range o.offerings {
			if f.reservation != nil { // each is used up in turn, whatever EC2 would rather take
				return nil
			}
			all = append(all, f.Prices)
		}
	}
	slices.SortFunc(all, func(x, y Prices) int { return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(x.List, y.List)) })
	priorities, differs := map[int64]int{all[0].Rank: 0}, false
	for i, next := range all[1:] {
		if last := all[i]; next.Rank > last.Rank {
			priorities[next.Rank] = priorities[last.Rank] + 1
			differs = differs || next.List <= last.List
		}
	}
	if !differs {
		return nil
	}
	return priorities
}
