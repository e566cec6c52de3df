package provisioning

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Offering is a machine that a pool could launch: a type in a place, at a price.
type Offering struct {
	*instancetype.Type
	*Place
	Prices
	// Available is false if EC2 has lately refused the offering.
	Available bool
}

// Place is a zone and a way of paying.
type Place struct {
	CapacityType compute.CapacityType
	Reservation  *api.Reservation
	// PlaceLabels holds all of a machine's labels but those of its type.
	PlaceLabels requirement.Labels
}

// Offerings lists what the demand's pool could launch for it, or says why it can launch nothing now.
// It leaves out the types that are so large that too few others could stand in for them to meet minValues.
func (p *Planner) Offerings(tx *state.Txn, d Demand) ([]Offering, state.Reason) {
	return inFirstPool(p, tx, d, (*search).offerings)
}

func (s *search) offerings() ([]Offering, state.Reason) {
	options, why := s.options()
	if why.Code != "" {
		return nil, why
	}
	s.demoteInterrupting(options)
	left, _ := s.available(options)
	type key struct {
		*instancetype.Type
		*placement
	}
	available := make(map[key]bool, len(left))
	for _, o := range s.withMinValues(left) {
		for _, f := range o.offerings {
			available[key{o.Type, f.placement}] = true
		}
	}
	places := map[*placement]*Place{}
	var all []Offering
	for _, o := range options {
		for _, f := range o.offerings {
			if places[f.placement] == nil {
				labels := s.poolLabels()
				maps.Copy(labels, f.labels)
				places[f.placement] = &Place{CapacityType: f.capacity, Reservation: f.reservation, PlaceLabels: labels}
			}
			all = append(all, Offering{Type: o.Type, Place: places[f.placement], Prices: f.Prices, Available: available[key{o.Type, f.placement}]})
		}
	}
	return all, state.Reason{}
}

// withMinValues keeps the options that, with those that hold as much, meet minValues.
func (s *search) withMinValues(options []option) []option {
	if !slices.ContainsFunc(slices.Concat(s.ofType, s.ofOffering), func(r api.Requirement) bool { return r.MinValues != nil }) {
		return options
	}
	options = slices.Clone(options)
	sortByPrice(options)
	return slices.DeleteFunc(slices.Clone(options), func(o option) bool {
		var others []option
		size := o.Allocatable
		size[resources.PodENI] = 0 // a larger type may have fewer
		for _, other := range options {
			if n, _ := other.Allocatable.Holds(size); n > 0 && other.Extended.Covers(o.Extended) {
				others = append(others, other)
			}
			if len(others) == maxTypes {
				break
			}
		}
		return s.unmetMinValues(others).Code != ""
	})
}

// Combine returns one reason for several pools', led by the one that is nearest to a launch.
func Combine(reasons []state.Reason) state.Reason { return combine(reasons) }
