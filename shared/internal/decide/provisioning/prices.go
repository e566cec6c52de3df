package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// Prices is what an offering costs, for each purpose.
type Prices struct {
	// List is what it counts against limits.
	List price.List
	// Price is its effective price while no commitment covers it.
	Price price.Effective
	// Rank is what choices minimize. It is Price with preferences that are not on the bill, and is above zero.
	Rank int64
}

// defaultUtilization is the mean use of a burstable type's vCPUs that its price allows for.
const defaultUtilization = 0.5

// imageCosts is what an image adds to each machine of a class.
type imageCosts struct {
	disks   int64
	license api.License
}

// offeringsOf returns a type's offerings in those of the places that sell it at a known price.
func (s *search) offeringsOf(t *instancetype.Type, places []*placement) []offering {
	offerings, extras := make([]offering, 0, len(places)), s.extrasOf(t).Total()
	for _, p := range places {
		list, known := listPrice(t, p)
		if !known {
			continue
		}
		prices := Prices{List: list, Price: price.Effective(int64(list) + extras + s.addressPrice(p.subnet))}
		prices.Rank = int64(prices.Price)
		if p.reservation != nil { // it is paid for already, and still not to be wasted
			prices.Rank += t.OnDemand
		}
		prices.Rank = max(prices.Rank, 1)
		offerings = append(offerings, offering{p, prices})
	}
	return offerings
}

// listPrice reports too whether the type is sold in the place, at a price that the catalog has.
func listPrice(t *instancetype.Type, p *placement) (_ price.List, known bool) {
	if p.reservation != nil {
		return 0, p.reservation.InstanceType == t.Name
	}
	published := t.OnDemand
	if p.capacity == compute.Spot {
		published = t.Spot[p.subnet.Zone]
	}
	return price.List(published), published > 0 && slices.Contains(t.Zones, p.subnet.Zone)
}

// extrasOf returns those of a type's extras that are the same in every subnet.
func (s *search) extrasOf(t *instancetype.Type) price.Extras[int64] {
	rates := &s.catalog.Rates
	costs, known := s.images[t.Image]
	if !known {
		image := amifamily.ImageByID(&s.class.Status, t.Image)
		costs = imageCosts{rates.Disks(&s.class.Spec, image), image.License}
		s.images[t.Image] = costs
	}
	return price.Extras[int64]{
		Disks: costs.disks, License: rates.Licenses[costs.license][t.Name],
		CPUCredits: rates.SurplusCredits(t.Name, t.VCPUs, costs.license, defaultUtilization),
	}
}

// extrasIn returns all the extras of a type in a subnet.
func (s *search) extrasIn(t *instancetype.Type, subnet api.Subnet) price.Extras[int64] {
	extras := s.extrasOf(t)
	extras.PublicAddress = s.addressPrice(subnet)
	return extras
}

// addressPrice is zero unless machines in the subnet get a public address. The subnet decides that, unless the class does.
func (s *search) addressPrice(subnet api.Subnet) int64 {
	public := subnet.MapPublicIPOnLaunch
	if own := s.class.Spec.AssociatePublicIPAddress; own != nil {
		public = *own
	}
	if public {
		return s.catalog.Rates.PublicAddress
	}
	return 0
}
