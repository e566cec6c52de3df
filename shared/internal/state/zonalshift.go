package state

import (
	"maps"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// autoshiftLease is how long an autoshift, which has no end of its own, is heeded if ARC stops answering.
const autoshiftLease = time.Hour

// IsShifted reports whether the cluster has been shifted away from a zone.
func (s *UnavailableOfferings) IsShifted(zoneID string, now time.Time) bool {
	return now.Before(s.Shifts[zoneID].Until)
}

// InShiftedZone reports whether a machine is in such a zone. It is then left alone: EC2 may not know how it is, and its work may outlive the trouble.
func (tx *Txn) InShiftedZone(c *NodeClaim) bool {
	return tx.PodsOn && tx.Unavailable().IsShifted(c.Labels[requirement.ZoneID], tx.Now)
}

// SetShifts stores the shifts that are in force, if they have changed.
func (tx *Txn) SetShifts(shifts []compute.ZonalShift) (changed bool) {
	s, next := tx.Unavailable(), map[string]compute.ZonalShift{}
	for _, shift := range shifts {
		if stored := s.Shifts[shift.ZoneID]; shift.Auto && stored.Auto && stored.Until.Sub(tx.Now) > autoshiftLease/2 {
			shift.Until = stored.Until
		} else if shift.Auto {
			shift.Until = tx.Now.Add(autoshiftLease)
		}
		if shift.Until.After(tx.Now) && shift.Until.After(next[shift.ZoneID].Until) {
			next[shift.ZoneID] = shift
		}
	}
	changed = !maps.EqualFunc(s.Shifts, next, func(x, y compute.ZonalShift) bool { return x.Auto == y.Auto && x.Until.Equal(y.Until) })
	if changed {
		s.Shifts = next
		tx.Put(s)
	}
	return changed
}
