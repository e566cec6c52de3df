package state

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

const (
	// shortageLife is Karpenter's figure.
	shortageLife = 3 * time.Minute
	// maxShortages keeps the item small when a whole region runs dry.
	maxShortages = 3000
)

// Shortages lists what EC2 has lately refused, so that all workers learn from one failure.
type Shortages struct {
	Versioned
	Marks map[ShortageKey]Shortage `json:"marks,omitempty"`
}

// Shortage is one refusal.
type Shortage struct {
	Cause compute.Cause `json:"cause"`
	Code  string        `json:"code"`
	Until time.Time     `json:"until"`
	// AtLeast is set by an all-or-nothing launch, which says nothing about smaller ones.
	AtLeast int `json:"atLeast,omitempty"`
}

// ShortageKey names what is short.
type ShortageKey string

// AllSpot is short when the account may not use spot.
const AllSpot ShortageKey = "spot"

// OfferingKey names a type in a zone, within a placement group if there is one.
func OfferingKey(capacity compute.CapacityType, instanceType, zone, group string) ShortageKey {
	return ShortageKey(string(capacity) + "/" + instanceType + "/" + zone + "/" + group)
}

// SubnetKey names a subnet's free addresses.
func SubnetKey(id string) ShortageKey { return ShortageKey("subnet/" + id) }

// ReservationKey names a capacity reservation.
func ReservationKey(id string) ShortageKey { return ShortageKey("reservation/" + id) }

// Blocks returns the shortage, if any, that stands in the way of launching atOnce machines together.
func (s *Shortages) Blocks(key ShortageKey, atOnce int, now time.Time) (Shortage, bool) {
	mark := s.Marks[key]
	return mark, now.Before(mark.Until) && atOnce >= mark.AtLeast
}

// MarkShort stores refusals, and forgets those that have lapsed.
func (b *Books) MarkShort(marks map[ShortageKey]Shortage) {
	if len(marks) == 0 {
		return
	}
	s := &b.Shortages
	if s.Marks == nil {
		s.Marks = map[ShortageKey]Shortage{}
	}
	maps.DeleteFunc(s.Marks, func(_ ShortageKey, m Shortage) bool { return reached(m.Until, b.Now) })
	if excess := len(s.Marks) + len(marks) - maxShortages; excess > 0 {
		oldest := slices.Sorted(maps.Keys(s.Marks))
		slices.SortStableFunc(oldest, func(x, y ShortageKey) int { return s.Marks[x].Until.Compare(s.Marks[y].Until) })
		for _, key := range oldest[:min(excess, len(oldest))] {
			delete(s.Marks, key)
		}
	}
	for key, mark := range marks {
		mark.Until = b.Now.Add(shortageLife)
		s.Marks[key] = mark
	}
	b.Put(s)
}

// Shortages returns what a result of the launch shows to be unavailable.
func (l *Launch) Shortages(result *compute.Result) map[ShortageKey]Shortage {
	marks := map[ShortageKey]Shortage{}
	for _, f := range result.Failures {
		mark := Shortage{Cause: f.Cause, Code: f.Code}
		if l.Call.AllOrNothing {
			mark.AtLeast = l.Call.Count
		}
		for _, c := range l.Candidates {
			for _, o := range c.Offers {
				if key := l.shortageKey(f, c.Name, o); key != "" {
					marks[key] = mark
				}
			}
		}
	}
	return marks
}

// shortageKey returns what a failure says about an offer. One that names no override is about all of them.
func (l *Launch) shortageKey(f compute.Failure, instanceType string, o Offer) ShortageKey {
	differs := func(said, is string) bool { return said != "" && said != is }
	switch {
	case f.Cause == compute.SpotNotEnabled:
		return AllSpot
	case differs(f.Override.InstanceType, instanceType) || differs(f.Override.Subnet, o.Subnet) || differs(f.Override.Zone, o.Zone):
		return ""
	case f.Cause == compute.SubnetFull:
		return SubnetKey(o.Subnet)
	case f.Cause != compute.Shortage && f.Cause != compute.Quota:
		return ""
	case o.Reservation != "":
		return ReservationKey(o.Reservation)
	default:
		return OfferingKey(l.CapacityType(), instanceType, o.Zone, l.Origin.Labels[requirement.PlacementGroupID])
	}
}
