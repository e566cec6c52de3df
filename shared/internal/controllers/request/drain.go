package request

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (b *Batch) drainStopped(ctx context.Context) {
	for _, r := range b.requests(ctx, b.names) {
		switch {
		case r.Termination == nil || r.Active == 0:
		case r.Machines > smallDrain:
			b.largeDrains = append(b.largeDrains, r.Name)
		default:
			b.session.LogDeferred(ctx, b.drain(ctx, r.Name))
		}
	}
}

// drain ends the machines of a stopped request. Those of an open launch are drained as it records them.
func (b *Batch) drain(ctx context.Context, name string) error {
	if err := b.session.CommitStaged(ctx); err != nil {
		return err
	}
	tx, err := b.session.Read(ctx, state.Scope{Requests: []string{name}})
	if err != nil || tx.Requests[name] == nil {
		return err
	}
	ids, err := b.session.Store.InstanceIDs(ctx, tx, tx.Requests[name])
	if err != nil {
		return err
	}
	return b.session.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if r := tx.Requests[name]; r != nil && r.Termination != nil && m.Claim != nil && m.Claim.Request == name {
			tx.Drain(m.Claim, r.Termination.Reason, r.Termination.Message)
		}
		return nil
	})
}
