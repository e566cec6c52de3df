package ec2sim

import (
	"cmp"
	"strings"
	"time"
)

// ReservedInstances is a purchase of Reserved Instances for a year. It is only described, and bills nothing.
type ReservedInstances struct {
	InstanceType  string
	InstanceCount int
	// AvailabilityZone is empty for those of the whole region.
	AvailabilityZone string
	// ProductDescription defaults to Linux/UNIX, and InstanceTenancy to default.
	ProductDescription, InstanceTenancy string
	// FixedPrice is paid up front, and Hourly for each hour of the year. Both are in dollars for one instance.
	FixedPrice float64
	Hourly     float64 `xml:"-"`
	End        time.Time
}

type recurringCharge struct {
	Amount    float64
	Frequency string
}

type reservedInstances struct {
	ReservedInstances
	ReservedInstancesID, State string
	Duration                   int
	RecurringCharges           []recurringCharge
}

// AddReservedInstances buys some.
func (s *Service) AddReservedInstances(r ReservedInstances) {
	defer s.enter()()
	const secondsInYear = 365 * 24 * 60 * 60
	r.ProductDescription, r.InstanceTenancy = cmp.Or(r.ProductDescription, linuxProduct), cmp.Or(r.InstanceTenancy, "default")
	id := strings.TrimPrefix(s.newFleetID(), "fleet-")
	s.reserved.put(id, &reservedInstances{r, id, "active", secondsInYear, []recurringCharge{{r.Hourly, "Hourly"}}})
}

var reservedKind = kind[*reservedInstances]{
	fields: map[string]field[*reservedInstances]{"state": one(func(r *reservedInstances) string { return r.State })},
}

func (s *Service) describeReservedInstances(in *listInput) (any, error) {
	for _, r := range s.reserved.rows {
		if r.value.End.Before(s.now) {
			r.value.State = "retired"
		}
	}
	all, _, err := reservedKind.list(s, &s.reserved, nil, *in)
	return struct{ ReservedInstancesSet []reservedInstances }{mapped(all, copied)}, err
}
