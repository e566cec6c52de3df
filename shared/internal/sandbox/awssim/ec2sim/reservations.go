package ec2sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Reservation is a capacity reservation. InstanceType, Zone and Count are required.
type Reservation struct {
	ID           string `xml:"capacityReservationId"`
	InstanceType string
	Zone         string `xml:"availabilityZone"`
	Count        int    `xml:"totalInstanceCount"`
	// Owner defaults to the account, and State to active.
	Owner string `xml:"ownerId"`
	State string
	// MatchCriteria is targeted (the default) or open.
	MatchCriteria string `xml:"instanceMatchCriteria"`
	// Type is default (the default) or capacity-block.
	Type          string `xml:"reservationType"`
	Interruptible bool
	// End is zero for a reservation without one.
	End  time.Time `xml:"endDate"`
	Tags Tags      `xml:"tagSet"`
}

// blockNotice is how long before a capacity block's end EC2 starts to terminate its instances.
const blockNotice = 30 * time.Minute

// market returns the market type that a launch into r must ask for.
func (r *Reservation) market() string {
	switch {
	case r.Type == marketBlock:
		return marketBlock
	case r.Interruptible:
		return marketInterruptible
	}
	return marketOnDemand
}

// AddReservation creates a reservation, or replaces the one with its id. It returns the id, which it makes up if there is none.
func (s *Service) AddReservation(r Reservation) string {
	defer s.enter()()
	r.ID, r.Owner, r.State = cmp.Or(r.ID, s.newID("cr")), cmp.Or(r.Owner, s.opts.Account), cmp.Or(r.State, "active")
	r.MatchCriteria, r.Type = cmp.Or(r.MatchCriteria, "targeted"), cmp.Or(r.Type, "default")
	s.reservations.put(r.ID, &r)
	s.tagged[r.ID] = &r.Tags
	if r.End.IsZero() {
		return r.ID
	}
	left := r.End.Sub(s.now)
	if r.Type == marketBlock {
		left -= blockNotice
	}
	s.after(max(left, 0), func() {
		if s.reservations.get(r.ID) == &r {
			r.State = "expired"
			s.vacate(&r)
		}
	})
	return r.ID
}

// vacate empties a reservation that is over. A plain one's instances run on as on-demand.
func (s *Service) vacate(r *Reservation) {
	for _, row := range s.instances.rows {
		i := row.value
		switch {
		case i.Reservation != r.ID || !i.Live():
		case r.market() == marketOnDemand:
			s.count(i, -1)
			i.Reservation, i.CapacityType = "", OnDemand
			s.count(i, +1)
			s.changes++
		default:
			s.terminate(i, ByReservation, reasonReclaimed)
		}
	}
}

var reservationKind = kind[*Reservation]{
	noun: "capacity reservation", errorCode: "InvalidCapacityReservationId", idPrefix: "cr-", minPage: 1, maxPage: 1000,
	tags: func(r *Reservation) Tags { return r.Tags },
	fields: map[string]field[*Reservation]{
		"instance-type":           one(func(r *Reservation) string { return r.InstanceType }),
		"availability-zone":       one(func(r *Reservation) string { return r.Zone }),
		"owner-id":                one(func(r *Reservation) string { return r.Owner }),
		"state":                   one(func(r *Reservation) string { return r.State }),
		"instance-match-criteria": one(func(r *Reservation) string { return r.MatchCriteria }),
	},
}

type describeReservationsInput struct {
	listInput
	IDs []string `query:"CapacityReservationId"`
}

func (s *Service) describeReservations(in *describeReservationsInput) (any, error) {
	type view struct {
		Reservation
		AvailableInstanceCount                                                             int
		CapacityReservationARN, AvailabilityZoneID, InstancePlatform, Tenancy, EndDateType string
	}
	page, next, err := reservationKind.list(s, &s.reservations, in.IDs, in.listInput)
	return struct {
		CapacityReservationSet []view
		NextToken              string
	}{mapped(page, func(r *Reservation) view {
		free := max(r.Count-s.used[meter{reservation: r.ID}], 0)
		v := view{*r, free, s.arn("capacity-reservation/" + r.ID), s.zoneID(r.Zone), linuxProduct, "default", "limited"}
		if r.End.IsZero() {
			v.EndDateType = "unlimited"
		}
		return v
	}), next}, err
}

// PlacementGroup is a placement group. Name and Strategy (cluster, spread or partition) are required.
type PlacementGroup struct {
	ID         string `xml:"groupId"`
	Name       string `xml:"groupName"`
	Strategy   string
	Partitions int `xml:"partitionCount"`
	// State defaults to available, and a spread group's SpreadLevel to rack.
	State, SpreadLevel string
	Tags               Tags `xml:"tagSet"`
}

// AddPlacementGroup creates a group and returns its id, which it makes up if there is none.
func (s *Service) AddPlacementGroup(g PlacementGroup) string {
	defer s.enter()()
	g.ID, g.State = cmp.Or(g.ID, s.newID("pg")), cmp.Or(g.State, "available")
	if g.Strategy == "spread" {
		g.SpreadLevel = cmp.Or(g.SpreadLevel, "rack")
	}
	s.placements.put(g.ID, &g)
	s.tagged[g.ID] = &g.Tags
	return g.ID
}

func (s *Service) findPlacementGroup(nameOrID string) (*PlacementGroup, error) {
	for _, r := range s.placements.rows {
		if r.value.ID == nameOrID || r.value.Name == nameOrID {
			return r.value, nil
		}
	}
	return nil, wire.Errorf("InvalidPlacementGroup.Unknown", "The Placement Group '%s' is unknown.", nameOrID)
}

var placementKind = kind[*PlacementGroup]{
	tags: func(g *PlacementGroup) Tags { return g.Tags },
	fields: map[string]field[*PlacementGroup]{
		"group-name":   one(func(g *PlacementGroup) string { return g.Name }),
		"state":        one(func(g *PlacementGroup) string { return g.State }),
		"strategy":     one(func(g *PlacementGroup) string { return g.Strategy }),
		"spread-level": one(func(g *PlacementGroup) string { return g.SpreadLevel }),
	},
}

type describePlacementGroupsInput struct {
	common
	Filters []filter `query:"Filter"`
	IDs     []string `query:"GroupId"`
	Names   []string `query:"GroupName"`
}

func (s *Service) describePlacementGroups(in *describePlacementGroupsInput) (any, error) {
	var ids []string
	for _, nameOrID := range slices.Concat(in.IDs, in.Names) {
		g, err := s.findPlacementGroup(nameOrID)
		if err != nil {
			return nil, err
		}
		ids = append(ids, g.ID)
	}
	page, _, err := placementKind.list(s, &s.placements, ids, listInput{Filters: in.Filters})
	return struct{ PlacementGroupSet []PlacementGroup }{mapped(page, copied)}, err
}
