package resolve

import (
	"context"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drift"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Update resolves a class, and writes its status and hash to the transaction if they changed.
// A returned error is transient. The caller must still commit the status.
func (r Resolver) Update(ctx context.Context, tx *state.Txn, c *state.Class, hasher specdiff.Hasher) error {
	was := *c
	transientErr := r.begin(tx, c).all(ctx)
	tx.ReopenReservations(c.Status.CapacityReservations)
	c.Hash = c.Hash.Or(state.ClassHash(hasher, &c.Spec))
	changed := c.Hash != was.Hash || !drift.SameResolution(was.Status, c.Status) || !state.SameJSON(was.Cluster, c.Cluster) ||
		!state.SameJSON(was.Runners, c.Runners)
	if changed {
		c.ResolvedGeneration++
	}
	if transientErr == nil && c.Ready() {
		c.Resolved = tx.Now
	}
	switch before, after := was.Status.Conditions.Get(api.Ready).Status, c.Status.Conditions.Get(api.Ready).Status; {
	case after == api.True && before != api.True:
		tx.RecordEvent(api.NodeClassBecameReady, c)
	case after == api.False && before != api.False:
		tx.RecordEvent(api.NodeClassNotReady, c)
	case changed:
		tx.RecordEvent(api.NodeClassChanged, c)
	}
	if !state.SameJSON(&was, c) {
		tx.Put(c)
	}
	return transientErr
}

// UpdateReservations is Update for a class that is being deleted. Its machines still need to hear that a reservation ends.
func (r Resolver) UpdateReservations(ctx context.Context, tx *state.Txn, c *state.Class) error {
	was := c.Status
	if _, err := r.begin(tx, c).reservations(ctx); err != nil {
		return fmt.Errorf("checking the reservations of class %q: %w", c.Name, err)
	}
	if !drift.SameResolution(was, c.Status) {
		c.ResolvedGeneration++
		tx.Put(c)
	}
	return nil
}
