package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// ReservationFull reports whether a reservation is known to lack room for minBatch machines.
// A class's count is as old as its resolution, so it is not trusted just after a machine has left.
func (s *UnavailableOfferings) ReservationFull(r *api.Reservation, minBatch int, now time.Time) bool {
	return r.AvailableInstanceCount < minBatch && !now.Before(s.Vacated[r.ID])
}

// CapacityType is how the machine is paid for.
func (c *NodeClaim) CapacityType() compute.CapacityType {
	return compute.CapacityType(c.Labels[requirement.CapacityType])
}

// Reserved reports whether the machine runs in a capacity reservation.
func (c *NodeClaim) Reserved() bool { return c.CapacityType() == compute.Reserved }

// vacateReservation lets launches try the reservation of a machine that has gone.
func (tx *Txn) vacateReservation(c *NodeClaim) {
	if !c.Reserved() || c.Termination != nil && c.Termination.Reason == ReservationInterrupted {
		return
	}
	s, id := tx.Unavailable(), c.Labels[requirement.ReservationID]
	if key := ReservationKey(id); s.Entries[key].Code == compute.ReservationFull {
		delete(s.Entries, key)
	}
	put(&s.Vacated, id, tx.Now.Add(unavailableTTL))
	tx.Put(s)
}

// ReopenReservations forgets that reservations were full, where EC2 now shows room.
func (tx *Txn) ReopenReservations(current []api.Reservation) {
	for _, r := range current {
		s, key := tx.Unavailable(), ReservationKey(r.ID)
		if mark := s.Entries[key]; mark.Code == compute.ReservationFull && r.AvailableInstanceCount >= max(mark.AtLeast, 1) {
			delete(s.Entries, key)
			tx.Put(s)
		}
	}
}

// HasLeftReservation reports whether EC2 shows a reserved machine running outside its reservation, as it
// does once that has lapsed. Machines in Capacity Blocks and interruptible reservations are terminated instead.
func (c *NodeClaim) HasLeftReservation(seen compute.Instance) bool {
	plain := c.Labels[requirement.ReservationType] == "default" && c.Labels[requirement.ReservationInterruptible] != "true"
	return c.Reserved() && plain && seen.State == compute.Running && seen.Reservation == ""
}

// ConvertToOnDemand counts a reserved machine as on-demand from now on. It keeps the reservation's id, which is its drift.
func (tx *Txn) ConvertToOnDemand(c *NodeClaim, list price.List) {
	tx.stopBilling(c)
	tx.updateClaim(c, func() {
		c.Labels[requirement.CapacityType] = string(compute.OnDemand)
		c.Size[resources.HourlyPrice] = int64(list)
	})
	tx.startBilling(c, tx.Now, c.Billing.Tags)
}

// converted reports whether ConvertToOnDemand has been applied.
func (c *NodeClaim) converted() bool {
	return c.Labels[requirement.ReservationID] != "" && !c.Reserved()
}
