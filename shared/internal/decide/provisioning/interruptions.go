package provisioning

import (
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// interruptingMarkup makes a packer pass over an offering that keeps being interrupted, unless little else holds the work.
const interruptingMarkup = 4

func (s *search) keepsInterrupting(t *instancetype.Type, f offering) bool {
	unavailable := s.tx.Unavailable()
	return f.capacity == compute.Spot && len(unavailable.Interruptions) > 0 &&
		unavailable.Avoids(state.OfferingKey(compute.Spot, t.Name, f.subnet.Zone, f.labels[requirement.PlacementGroupID]), s.tx.Now)
}

// withoutInterrupting drops the spot offerings that keep being interrupted. They are better than nothing,
// so they stay if no other is left, unless the machines are only to save money.
func (s *search) withoutInterrupting(options []option) []option {
	if len(s.tx.Unavailable().Interruptions) == 0 {
		return options
	}
	steady := narrow(options, func(t *instancetype.Type, f offering) bool { return !s.keepsInterrupting(t, f) })
	if len(steady) == 0 && s.demand.MaxPrice == nil {
		return options
	}
	return steady
}

// demoteInterrupting raises the Rank of those offerings, for a packer.
func (s *search) demoteInterrupting(options []option) {
	for _, o := range options {
		for i, f := range o.offerings {
			if s.keepsInterrupting(o.Type, f) {
				o.offerings[i].Rank *= interruptingMarkup
			}
		}
	}
}
