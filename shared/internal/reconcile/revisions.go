package reconcile

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// DiscardObsolete deletes the revisions that a class or pool lists as obsolete, and only then clears the list. meta is the record's own.
func (r *Run) DiscardObsolete(ctx context.Context, tx *state.Txn, record state.Record, meta *state.ObjectMeta) error {
	if len(meta.Obsolete) == 0 {
		return nil
	}
	for _, last := range meta.Obsolete {
		if err := r.Store.DiscardRevisions(ctx, last); err != nil {
			return err
		}
	}
	meta.Obsolete = nil
	tx.Put(record)
	return r.Commit(ctx, tx)
}
