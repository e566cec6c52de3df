package cycle

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The right to patch pods is asked for again after rightsGap, in case the ClusterRole has been edited. A move
// that is about to drain may count on it, and cannot be undone afterwards, so movingRightsGap applies to that.
const (
	rightsGap       = 5 * time.Minute
	movingRightsGap = 5 * time.Second
)

// CheckRights notes in the status whether pods may be patched. That must be known before a move counts on it.
func CheckRights(ctx context.Context, cy *Cycle) error {
	launching := slices.ContainsFunc(cy.Moves, func(m *state.Move) bool { return m.Stage == state.Launching && m.Reason != state.Empty })
	if age := time.Since(cy.rightsChecked); age < movingRightsGap || age < rightsGap && !launching {
		return nil
	}
	allowed, err := cy.Client.MayPatchPods(ctx)
	if err != nil {
		return err
	}
	if cy.Status.PatchDenied == allowed {
		cy.Status.PatchDenied = !allowed
		if err := cy.Update(ctx, state.Scope{}, func(*state.Txn) error { return nil }); err != nil {
			return err
		}
		err = cy.ReadInventory(ctx) // decisions read the stored status
	}
	cy.rightsChecked = time.Now()
	return err
}

// IsLeaving reports whether the pods function may be about to be removed. Nobody would then undo a patch of a pod.
func (cy *Cycle) IsLeaving() bool {
	return cy.Config.Freeze().IsLeaving(time.Now()) || cy.Config.Err() != nil
}
