package state

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

const (
	// unavailableTTL is Karpenter's figure.
	unavailableTTL = 3 * time.Minute
	// maxUnavailable keeps the item small when a whole region runs dry.
	maxUnavailable = 3000
)

// UnavailableOfferings lists what EC2 has lately refused, so that all workers learn from one failure.
type UnavailableOfferings struct {
	Versioned
	Entries map[UnavailableKey]Unavailable `json:"marks,omitempty"`
	// Vacated holds, for each reservation that a machine has lately left, until when it is tried whatever a class's count says.
	Vacated map[string]time.Time `json:"vacated,omitempty"`
	// Interruptions is by the key of a spot offering.
	Interruptions map[string]Interruptions `json:"interruptions,omitempty"`
	// Shifts is by the id of the zone.
	Shifts map[string]compute.ZonalShift `json:"shifts,omitempty"`
}

// Unavailable is one refusal.
type Unavailable struct {
	Cause compute.Cause `json:"cause"`
	Code  string        `json:"code"`
	Until time.Time     `json:"until"`
	// AtLeast is set by an all-or-nothing launch, which says nothing about smaller ones.
	AtLeast int `json:"atLeast,omitempty"`
	// Message is EC2's, and is kept only for such a launch.
	Message string `json:"message,omitempty"`
}

// UnavailableKey names what is unavailable.
type UnavailableKey string

// AllSpot is unavailable when the account may not use spot.
const AllSpot UnavailableKey = "spot"

// OfferingKey names a type in a zone, within a placement group if there is one.
func OfferingKey(capacity compute.CapacityType, instanceType, zone, group string) UnavailableKey {
	return UnavailableKey(string(capacity) + "/" + instanceType + "/" + zone + "/" + group)
}

// RejectedKey names a type in a zone that EC2 refused for one version of a pool and its class. It says nothing about other pools.
func RejectedKey(config ConfigVersion, instanceType, zone string) UnavailableKey {
	return UnavailableKey(fmt.Sprintf("rejected/%s/%d/%d/%s/%s", config.Pool.UID, config.Pool.Generation, config.ClassResolvedGeneration, instanceType, zone))
}

// SubnetKey names a subnet's free addresses.
func SubnetKey(id string) UnavailableKey { return UnavailableKey("subnet/" + id) }

// ReservationKey names a capacity reservation.
func ReservationKey(id string) UnavailableKey { return UnavailableKey("reservation/" + id) }

// Blocks returns the entry, if any, that rules out launching minBatch machines together.
func (s *UnavailableOfferings) Blocks(key UnavailableKey, minBatch int, now time.Time) (Unavailable, bool) {
	mark := s.Entries[key]
	return mark, now.Before(mark.Until) && minBatch >= mark.AtLeast
}

// HasLapsed reports whether PruneUnavailable would change anything.
func (s *UnavailableOfferings) HasLapsed(now time.Time) bool {
	pruned := UnavailableOfferings{Entries: maps.Clone(s.Entries), Vacated: maps.Clone(s.Vacated), Interruptions: maps.Clone(s.Interruptions)}
	return pruned.prune(now)
}

func (s *UnavailableOfferings) prune(now time.Time) (changed bool) {
	before := len(s.Entries) + len(s.Vacated) + len(s.Interruptions)
	maps.DeleteFunc(s.Entries, func(_ UnavailableKey, m Unavailable) bool { return reached(m.Until, now) })
	maps.DeleteFunc(s.Vacated, func(_ string, until time.Time) bool { return reached(until, now) })
	maps.DeleteFunc(s.Interruptions, func(_ string, i Interruptions) bool { return reached(i.Last.Add(interruptionMemory), now) })
	return len(s.Entries)+len(s.Vacated)+len(s.Interruptions) < before
}

// PruneUnavailable forgets what has lapsed, since every launch reads the item and pays by its size.
func (tx *Txn) PruneUnavailable() {
	if s := tx.Unavailable(); s.prune(tx.Now) {
		tx.Put(s)
	}
}

// MarkUnavailable stores refusals, and forgets those that have lapsed.
func (tx *Txn) MarkUnavailable(marks map[UnavailableKey]Unavailable) {
	if len(marks) == 0 {
		return
	}
	s := tx.Unavailable()
	if s.Entries == nil {
		s.Entries = map[UnavailableKey]Unavailable{}
	}
	tx.PruneUnavailable()
	if excess := len(s.Entries) + len(marks) - maxUnavailable; excess > 0 {
		oldest := slices.Sorted(maps.Keys(s.Entries))
		slices.SortStableFunc(oldest, func(x, y UnavailableKey) int { return s.Entries[x].Until.Compare(s.Entries[y].Until) })
		for _, key := range oldest[:min(excess, len(oldest))] {
			delete(s.Entries, key)
		}
	}
	for key, mark := range marks {
		mark.Until = tx.Now.Add(unavailableTTL)
		s.Entries[key] = mark
		if mark.Code == string(SpotInterrupted) {
			s.countInterruption(key, tx.Now)
		}
	}
	tx.Put(s)
}

// UnavailableOfferings returns what a result of the launch shows to be unavailable.
func (l *Launch) UnavailableOfferings(result *compute.Result) map[UnavailableKey]Unavailable {
	marks := map[UnavailableKey]Unavailable{}
	for _, f := range result.Causes() {
		mark := Unavailable{Cause: f.Cause, Code: f.Code}
		if l.Call.AllOrNothing {
			mark.AtLeast = l.Call.Count
			mark.Message = fmt.Sprintf("%.200s", f.Message)
		}
		for _, c := range l.Candidates {
			for _, o := range c.Offerings {
				if key := l.unavailableKey(f, c.Name, o); key != "" {
					marks[key] = mark
				}
			}
		}
	}
	return marks
}

// unavailableKey returns what a failure says about an offering. One that names no override is about all of them.
func (l *Launch) unavailableKey(f compute.Failure, instanceType string, o Offering) UnavailableKey {
	differs := func(said, is string) bool { return said != "" && said != is }
	switch {
	case f.Cause == compute.SpotNotEnabled:
		return AllSpot
	case differs(f.Override.InstanceType, instanceType) || differs(f.Override.Subnet, o.Subnet) || differs(f.Override.Zone, o.Zone):
		return ""
	case f.Cause == compute.SubnetFull:
		return SubnetKey(o.Subnet)
	case f.Cause == compute.Other && l.Call.AllOrNothing:
		return RejectedKey(l.ClaimTemplate.Config, instanceType, o.Zone)
	case f.Cause != compute.InsufficientCapacity && f.Cause != compute.Quota:
		return ""
	case o.Reservation != "":
		return ReservationKey(o.Reservation)
	default:
		return OfferingKey(l.CapacityType(), instanceType, o.Zone, l.ClaimTemplate.Labels[requirement.PlacementGroupID])
	}
}
