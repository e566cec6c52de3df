package ec2sim

import (
	"math"
	"path"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Unlimited lifts a capacity or a quota.
const Unlimited = math.MaxInt32

// spreadPerZone is how many instances a spread placement group holds in one zone.
const spreadPerZone = 7

// Pool selects spare capacity. Each field is a pattern such as "c6i.*", and empty matches everything.
type Pool struct {
	Type, Zone   string
	CapacityType CapacityType
}

func (pattern Pool) covers(p Pool) bool {
	match := func(pattern, name string) bool {
		ok, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return ok || pattern == ""
	}
	return match(pattern.Type, p.Type) && match(pattern.Zone, p.Zone) && match(string(pattern.CapacityType), string(p.CapacityType))
}

type capacityRule struct {
	pattern Pool
	n       int
}

// SetCapacity lets each matching type, zone and capacity type launch n more instances. The latest
// matching call wins. Terminating gives nothing back, and launches into a reservation are exempt.
func (s *Service) SetCapacity(pattern Pool, n int) {
	defer s.enter()()
	s.capacity = slices.DeleteFunc(s.capacity, func(r *capacityRule) bool { return r.pattern == pattern })
	s.capacity = append(s.capacity, &capacityRule{pattern, n})
}

// ClearCapacity undoes every SetCapacity.
func (s *Service) ClearCapacity() {
	defer s.enter()()
	s.capacity = nil
}

// SetQuota limits the vCPUs of all OnDemand or all Spot instances that are not yet terminated.
func (s *Service) SetQuota(capacityType CapacityType, vcpus int) {
	defer s.enter()()
	s.quotas[capacityType] = vcpus
}

// Quota returns what SetQuota set, else Unlimited.
func (s *Service) Quota(capacityType CapacityType) int {
	defer s.enter()()
	if vcpus, set := s.quotas[capacityType]; set {
		return vcpus
	}
	return Unlimited
}

// meter names something that launches use up. The fields of one line are set.
type meter struct {
	quota       CapacityType
	reservation string
	subnet      string

	placement, zone string

	rule *capacityRule
	pool Pool
}

// count adds an instance to the meters that it gives back on termination, or takes it off them.
func (s *Service) count(i *instance, sign int) {
	s.used[meter{quota: i.CapacityType}] += sign * i.VCPUs
	if i.Reservation != "" {
		s.used[meter{reservation: i.Reservation}] += sign
	}
	if g := i.from.placement; g != nil {
		s.used[meter{placement: g.ID, zone: i.Zone}] += sign
	}
}

// limit is one bound on a pool: each instance takes cost of what is free.
type limit struct {
	meter      meter
	free, cost int
	refusal    *wire.Error
}

func (s *Service) limits(p *pool) []limit {
	var limits []limit
	add := func(m meter, total, cost int, code, message string) {
		limits = append(limits, limit{m, total - s.used[m], cost, &wire.Error{Code: code, Message: message}})
	}
	if quota, ok := s.quotas[p.capacityType]; ok {
		code, message := "VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit allows for the instance bucket that the specified instance type belongs to."
		if p.capacityType == Spot {
			code, message = "MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"
		}
		add(meter{quota: p.capacityType}, quota, p.instanceType.VCPUs, code, message)
	}
	add(meter{subnet: p.subnet.ID}, p.subnet.AvailableIPAddressCount, 1, "InsufficientFreeAddressesInSubnet",
		"There are not enough free addresses in subnet '"+p.subnet.ID+"' to satisfy the requested number of instances.")
	if g := p.placement; g != nil && g.Strategy == "spread" {
		add(meter{placement: g.ID, zone: p.zone}, spreadPerZone, 1, "InsufficientInstanceCapacity",
			"You've reached the limit of instances in this spread placement group. A spread placement group can have up to seven instances per Availability Zone.")
	}
	if r := p.reservation; r != nil {
		add(meter{reservation: r.ID}, r.usable(), 1, "ReservationCapacityExceeded", "The requested reservation does not have sufficient compatible and available capacity for this request.")
	} else if m, ok := s.spareCapacity(p); ok {
		add(m, m.rule.n, 1, "InsufficientInstanceCapacity",
			"We currently do not have sufficient "+p.typeName()+" capacity in the Availability Zone you requested ("+p.zone+").")
	}
	return limits
}

func (s *Service) spareCapacity(p *pool) (meter, bool) {
	key := Pool{p.typeName(), p.zone, p.capacityType}
	for _, rule := range slices.Backward(s.capacity) {
		if rule.pattern.covers(key) {
			return meter{rule: rule, pool: key}, true
		}
	}
	return meter{}, false
}

// room returns how many of the wanted instances a pool takes, and why not more. It adds them to
// planned, the tally of a fleet that has launched nothing yet.
func (s *Service) room(p *pool, wanted int, planned map[meter]int) (n int, refusal error) {
	n = wanted
	limits := s.limits(p)
	for _, l := range limits {
		if fits := max(l.free-planned[l.meter], 0) / l.cost; fits < n {
			n, refusal = fits, l.refusal
		}
	}
	// A cluster group lives in the zone of its first instance.
	if g := p.placement; g != nil && g.Strategy == "cluster" {
		for _, z := range s.opts.Zones {
			if m := (meter{placement: g.ID, zone: z.Name}); z.Name != p.zone && s.used[m]+planned[m] > 0 {
				return 0, invalidValue("The cluster placement group '%s' is in the availability zone %s.", g.Name, z.Name)
			}
		}
		planned[meter{placement: g.ID, zone: p.zone}] += n
	}
	for _, l := range limits {
		planned[l.meter] += n * l.cost
	}
	return n, refusal
}

func (r *Reservation) usable() int {
	if r.State != "active" {
		return 0
	}
	return r.Count
}

// reservationFor returns the reservation that a pool's next instance fills: its target, else a matching open one.
func (s *Service) reservationFor(p *pool) string {
	if p.reservation != nil {
		return p.reservation.ID
	}
	if p.market != marketOnDemand || valueOf(p.version.LaunchTemplateData.CapacityReservationSpecification).CapacityReservationPreference == "none" {
		return ""
	}
	for _, row := range s.reservations.rows {
		r := row.value
		if r.MatchCriteria == "open" && r.market() == marketOnDemand && r.InstanceType == p.typeName() && r.Zone == p.zone && s.used[meter{reservation: r.ID}] < r.usable() {
			return r.ID
		}
	}
	return ""
}
