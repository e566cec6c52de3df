package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

const (
	// interruptionNotice is what EC2 gives a spot instance, and one in an interruptible reservation.
	interruptionNotice = 2 * time.Minute
	// capacityBlockNotice is from when a Capacity Block counts as expiring until EC2 begins to terminate its instances.
	capacityBlockNotice = 10 * time.Minute
)

// Interrupt drains a machine that EC2 is about to take, and marks its offering unavailable.
func (tx *Txn) Interrupt(c *NodeClaim, reason TerminationReason, message string) {
	if !c.Active() && (c.Terminating() || c.Termination.Reason == reason) {
		return
	}
	mark := Unavailable{Cause: compute.InsufficientCapacity, Code: string(reason)}
	if reason == SpotInterrupted {
		key := OfferingKey(compute.Spot, c.Labels[requirement.InstanceType], c.Zone(), c.Labels[requirement.PlacementGroupID])
		tx.MarkUnavailable(map[UnavailableKey]Unavailable{key: mark})
	} else if id := c.Labels[requirement.ReservationID]; reason == ReservationInterrupted && id != "" {
		tx.MarkUnavailable(map[UnavailableKey]Unavailable{ReservationKey(id): mark})
	}
	tx.DrainUntil(c, reason, message, tx.Now.Add(interruptionNotice))
}

// EndCapacityBlock drains a machine whose Capacity Block is expiring.
func (tx *Txn) EndCapacityBlock(c *NodeClaim) {
	tx.DrainUntil(c, ReservationInterrupted, "its Capacity Block is about to end", tx.Now.Add(capacityBlockNotice))
}

// Rebalance passes on EC2's advice, once, and does nothing else.
func (tx *Txn) Rebalance(c *NodeClaim) {
	if !c.Rebalanced {
		c.Rebalanced = true
		tx.Put(c)
		tx.RecordEvent(api.NodeClaimRebalance, c)
	}
}
