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

// steadyFirst returns the sets of options to try in turn. The first lacks the spot offerings that keep being interrupted.
// They are better than nothing, so a second has them, unless the machines are only to save money.
func (s *search) steadyFirst(options []option) [][]option {
	if len(s.tx.Unavailable().Interruptions) == 0 {
		return [][]option{options}
	}
	steady := narrow(options, func(t *instancetype.Type, f offering) bool { return !s.keepsInterrupting(t, f) })
	if s.demand.MaxPrice != nil {
		return [][]option{steady}
	}
	return [][]option{steady, options}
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
