package provisioning

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// option is an instance type with the offerings that no filter has dropped.
type option struct {
	*instancetype.Type
	offerings []offering
}

// offering is a type in a place, at a price.
type offering struct {
	*placement
	Prices
}

// placement is a zone and a way of paying, that the requirements allow.
type placement struct {
	capacity    compute.CapacityType
	subnet      api.Subnet
	reservation *api.Reservation
	labels      requirement.Labels
}

// placements lists where the demand may launch.
func (s *search) placements() []*placement {
	// Interruption breaks what these are for, so they take spot only when asked for it.
	spot := !s.pool.Static() && !s.demand.AllOrNothing || s.ofOffering.Names(requirement.CapacityType, string(compute.Spot))
	return slices.DeleteFunc(s.allPlacements(), func(p *placement) bool {
		return p.capacity == compute.Spot && !spot || !s.ofOffering.Matches(p.labels)
	})
}

// allPlacements lists the places that the class has, whatever the requirements say.
func (s *search) allPlacements() (places []*placement) {
	for _, subnet := range s.subnets() {
		places = append(places, &placement{capacity: compute.OnDemand, subnet: subnet}, &placement{capacity: compute.Spot, subnet: subnet})
		for _, r := range s.class.Status.CapacityReservations {
			if r.AvailabilityZone == subnet.Zone && r.State != "expiring" {
				places = append(places, &placement{capacity: compute.Reserved, subnet: subnet, reservation: &r})
			}
		}
	}
	for _, p := range places {
		p.labels = s.placementLabels(p)
	}
	return places
}

// offers reports whether a type can be had in the place, at whatever price.
func (p *placement) offers(t *instancetype.Type) bool {
	if p.reservation != nil {
		return p.reservation.InstanceType == t.Name
	}
	return slices.Contains(t.Zones, p.subnet.Zone)
}

// subnets returns one subnet a zone, as EC2 requires: the emptiest that is not known to be full.
func (s *search) subnets() []api.Subnet {
	best := map[string]api.Subnet{}
	for _, subnet := range s.class.Status.Subnets {
		if held, ok := best[subnet.Zone]; !ok || s.full(held) && !s.full(subnet) {
			best[subnet.Zone] = subnet
		}
	}
	return slices.SortedFunc(maps.Values(best), func(x, y api.Subnet) int { return strings.Compare(x.Zone, y.Zone) })
}

func (s *search) full(subnet api.Subnet) bool {
	_, full := s.tx.Unavailable().Blocks(state.SubnetKey(subnet.ID), s.minBatch(), s.tx.Now)
	return full
}

func (s *search) minBatch() int {
	if s.demand.AllOrNothing {
		return s.demand.Count
	}
	return 1
}

func (s *search) placementLabels(p *placement) requirement.Labels {
	labels := requirement.Labels{
		requirement.Region: s.deployment.Region, requirement.Zone: p.subnet.Zone, requirement.ZoneID: p.subnet.ZoneID,
		requirement.CapacityType: string(p.capacity), requirement.Tenancy: "default",
	}
	if !s.ofOffering.Allows(requirement.Tenancy, "default") && s.class.Spec.LaunchTemplate == "" {
		labels[requirement.Tenancy] = "dedicated"
	}
	if r := p.reservation; r != nil {
		labels[requirement.ReservationID], labels[requirement.ReservationType] = r.ID, r.ReservationType
		labels[requirement.ReservationInterruptible] = strconv.FormatBool(r.Interruptible)
	}
	if group := s.class.Status.PlacementGroup; group != nil {
		labels[requirement.PlacementGroupID] = group.ID
		// With no requirement on the partition, EC2 spreads the machines over them.
		if slices.ContainsFunc(s.ofOffering, func(r api.Requirement) bool { return r.Key == requirement.PlacementPartition }) {
			for n := group.PartitionCount; n > 0; n-- {
				if s.ofOffering.Allows(requirement.PlacementPartition, strconv.Itoa(n)) {
					labels[requirement.PlacementPartition] = strconv.Itoa(n)
				}
			}
		}
	}
	return labels
}

// narrow returns the options' offerings that pass, leaving options as they are.
func narrow(options []option, passes func(*instancetype.Type, offering) bool) []option {
	var kept []option
	for _, o := range options {
		offerings := slices.DeleteFunc(slices.Clone(o.offerings), func(f offering) bool { return !passes(o.Type, f) })
		if len(offerings) > 0 {
			kept = append(kept, option{o.Type, offerings})
		}
	}
	return kept
}

// sortByPrice sorts options by Rank, and the offerings of each.
func sortByPrice(options []option) {
	for _, o := range options {
		slices.SortStableFunc(o.offerings, func(x, y offering) int {
			return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(y.freeSlots(), x.freeSlots()))
		})
	}
	slices.SortStableFunc(options, func(x, y option) int {
		return cmp.Or(cmp.Compare(x.offerings[0].Rank, y.offerings[0].Rank), cmp.Compare(x.OnDemand, y.OnDemand))
	})
}

func (p *placement) freeSlots() int {
	if p.reservation == nil {
		return 0
	}
	return p.reservation.AvailableInstanceCount
}

func (p *placement) market() compute.Market {
	switch {
	case p.capacity == compute.Spot:
		return compute.MarketSpot
	case p.reservation != nil && p.reservation.ReservationType == "capacity-block":
		return compute.MarketCapacityBlock
	case p.reservation != nil && p.reservation.Interruptible:
		return compute.MarketInterruptible
	default:
		return compute.MarketOnDemand
	}
}
