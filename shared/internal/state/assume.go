package state

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// These transitions are for previews, whose transactions are never committed. Each flushes the change so far.

// AssumeLaunched takes a launch through its protocol as though EC2 had filled it at its cheapest offering, and returns its claims.
// A capacity reservation gives no more than it has left. The launch is closed, and so emptied.
func (tx *Txn) AssumeLaunched(l *Launch, newID func() string) (claims []*NodeClaim) {
	candidate := l.Candidates[0]
	offering, count := candidate.Offerings[0], l.Call.Count
	reservations := tx.Class(l.ClaimTemplate.Class()).Status.CapacityReservations
	if i := slices.IndexFunc(reservations, func(r api.Reservation) bool { return r.ID == offering.Reservation }); i >= 0 {
		count = min(count, reservations[i].AvailableInstanceCount)
		reservations[i].AvailableInstanceCount -= count
	}
	tx.OpenLaunch(l, newID())
	l.Result = &compute.Result{}
	for range count {
		place := compute.Override{InstanceType: candidate.Name, Subnet: offering.Subnet, Zone: offering.Zone}
		l.Result.Instances = append(l.Result.Instances, compute.LaunchedInstance{ID: newID(), Override: place, Spot: l.CapacityType() == compute.Spot})
	}
	for !l.IsClosed() {
		tx.RecordLaunch(l, MaxLaunch, map[string]*InstanceIndex{})
		for _, record := range tx.Flush().Puts {
			if c, ok := record.(*NodeClaim); ok {
				claims = append(claims, c)
			}
		}
	}
	return claims
}

// AssumeRunning counts a machine against its pool's limits and the commitments. It does not change the claim.
func (tx *Txn) AssumeRunning(c *NodeClaim) {
	tx.countClaim(c, 1)
	tx.Flush()
}

// AssumeGone is the reverse of AssumeRunning.
func (tx *Txn) AssumeGone(c *NodeClaim) {
	tx.countClaim(c, -1)
	tx.Flush()
}
