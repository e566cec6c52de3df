package nodeclass

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// freePlaces totals the room in a class's reservations.
func freePlaces(c *state.Class) (total int) {
	for _, r := range c.Status.CapacityReservations {
		total += r.AvailableInstanceCount
	}
	return total
}

// drainEndingBlocks warns the class's machines whose Capacity Block is about to end, in the
// pools that have since moved to another class. A pool's drift check does it for the others.
func drainEndingBlocks(ctx context.Context, run *reconcile.Run, tx *state.Txn, c *state.Class) error {
	var ending, pools, ids []string
	for _, r := range c.Status.CapacityReservations {
		if r.State == "expiring" {
			ending = append(ending, r.ID)
		}
	}
	if len(ending) == 0 {
		return nil
	}
	for _, p := range tx.AllPools() {
		if p.ClassName() != c.Name && tx.UsageOf(p.Name).NeedsClass(c.Name) {
			pools = append(pools, p.Name)
		}
	}
	for claim, err := range run.Store.Claims(ctx, pools...) {
		if err != nil {
			return err
		}
		if claim.Active() && slices.Contains(ending, claim.Labels[requirement.ReservationID]) {
			ids = append(ids, claim.ID)
		}
	}
	return run.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if m.Claim != nil {
			tx.EndCapacityBlock(m.Claim)
		}
		return nil
	})
}
