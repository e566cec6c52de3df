package provisioning

import (
	"cmp"
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxTypes keeps a call under EC2's limit on its size.
const maxTypes = 60

// nothingPreferred is the reason of a search that would take only some of what suits its demand.
var nothingPreferred = state.Reasonf(NothingFits, "the offerings that suit it are not prepaid, or keep being interrupted")

// launch chooses the candidates of one call: of the first tier that has any, the cheapest that limits allow.
func (s *search) launch() (*state.Launch, state.Reason) {
	options, why := s.options()
	if why.Code != "" {
		return nil, why
	}
	options = s.withoutExotic(options)
	varied, why := s.checkMinValues(options)
	if why.Code != "" {
		return nil, why
	}
	options, why = s.available(withoutExpensiveSpot(options))
	if why.Code != "" {
		return nil, why
	}
	for _, preferred := range s.steadyFirst(options) {
		var l *state.Launch
		if l, why = s.launchFrom(preferred, varied); l != nil {
			return l, why
		}
	}
	return nil, why
}

// launchFrom is launch, among some of the available options.
func (s *search) launchFrom(options, varied []option) (_ *state.Launch, why state.Reason) {
	for _, tier := range s.withCommitted(s.tiers(options), options) {
		fitting, count, full := s.forCount(tier.most).withinLimitsAndMinValues(tier.options, varied)
		if count > 0 {
			return s.compose(s.withinSpotSpread(fitting[:min(len(fitting), maxTypes)]), count)
		}
		if why.Limits.IsZero() { // prefer the reason of a tier that would fit once headroom is freed
			why = full
		}
	}
	if why.Code == "" && s.demand.Count > 0 {
		why = nothingPreferred
	}
	return nil, why
}

// forCount returns the search for fewer machines.
func (s *search) forCount(n int) *search {
	fewer := *s
	fewer.demand.Count = n
	return &fewer
}

// withoutExotic drops metal and accelerated types if a plain one fits. That is
// decided before unavailable offerings are dropped, so that a lack of small machines never buys a GPU.
func (s *search) withoutExotic(options []option) []option {
	if s.demand.Exotic {
		return options
	}
	plain := slices.DeleteFunc(slices.Clone(options), func(o option) bool {
		return o.Exotic && !slices.ContainsFunc(o.offerings, func(f offering) bool { return f.reservation != nil })
	})
	if !slices.ContainsFunc(plain, func(o option) bool { return !o.Exotic }) || s.unmetMinValues(plain).Code != "" {
		return options
	}
	if !slices.ContainsFunc(plain, func(o option) bool { return o.Exotic }) {
		return plain
	}
	return narrow(plain, func(t *instancetype.Type, f offering) bool { return !t.Exotic || f.reservation != nil })
}

// withoutExpensiveSpot drops spot offerings that cost more than the cheapest on-demand
// one, available or not: EC2 picks spot by capacity too, and could pick a far larger type.
func withoutExpensiveSpot(options []option) []option {
	worthIt := int64(math.MaxInt64)
	for _, o := range options {
		for _, f := range o.offerings {
			if f.capacity == compute.OnDemand {
				worthIt = min(worthIt, f.Rank)
			}
		}
	}
	return narrow(options, func(_ *instancetype.Type, f offering) bool { return f.capacity != compute.Spot || f.Rank <= worthIt })
}

func (o option) cheapest() offering {
	return slices.MinFunc(o.offerings, func(x, y offering) int { return cmp.Compare(x.Rank, y.Rank) })
}

// tiers splits options by capacity type, in the order to try them, each sorted by price.
func (s *search) tiers(options []option) [][]option {
	var tiers [][]option
	for _, capacity := range []compute.CapacityType{compute.Reserved, compute.Spot, compute.OnDemand} {
		tier := narrow(options, func(_ *instancetype.Type, f offering) bool { return f.capacity == capacity })
		sortByPrice(tier)
		tiers = append(tiers, tier)
	}
	tiers[0] = oneReservationKind(tiers[0])
	if s.demand.History.SpotLast {
		tiers[1], tiers[2] = tiers[2], tiers[1]
	}
	return slices.DeleteFunc(tiers, func(tier []option) bool { return len(tier) == 0 })
}

// oneReservationKind keeps what one call can carry: one market, and for each type and zone one reservation.
func oneReservationKind(reserved []option) []option {
	if len(reserved) == 0 {
		return nil
	}
	markets := []compute.Market{compute.MarketOnDemand, compute.MarketCapacityBlock, compute.MarketInterruptible}
	first := slices.MinFunc(reserved[0].offerings, func(x, y offering) int {
		return cmp.Compare(slices.Index(markets, x.market()), slices.Index(markets, y.market()))
	})
	if first.market() == compute.MarketCapacityBlock {
		return []option{{reserved[0].Type, []offering{first}}}
	}
	seen := map[[2]string]bool{}
	return narrow(reserved, func(t *instancetype.Type, f offering) bool {
		key := [2]string{t.Name, f.subnet.Zone}
		keep := f.market() == first.market() && !seen[key]
		seen[key] = seen[key] || keep
		return keep
	})
}
