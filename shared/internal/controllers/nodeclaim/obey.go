package nodeclaim

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// HandleSignalsAndDeletes applies the Signals and the Deletes of claims in a batch. With requestsOnly, static pools' machines are out of their reach.
func HandleSignalsAndDeletes(ctx context.Context, run *reconcile.Run, messages []*inbox.Message, requestsOnly bool) {
	manifestsByID := map[string][]api.Manifest{}
	var senders []*inbox.Message
	for _, m := range messages {
		for _, doc := range m.Documents {
			if id := inbox.InstanceOf(doc.Manifest); id != "" && m.Live() {
				manifestsByID[id], senders = append(manifestsByID[id], doc.Manifest), append(senders, m)
			}
		}
	}
	err := run.UpdateClaims(ctx, slices.Sorted(maps.Keys(manifestsByID)), func(tx *state.Txn, m state.ClaimLookup) error {
		for _, doc := range manifestsByID[m.Index.ID] {
			if signal, ok := doc.(*api.Signal); ok {
				tx.Signal(m, state.EarlySignal{State: signal.Spec.State, RequestsOnly: requestsOnly})
			} else if c := m.Claim; c != nil && (c.Request != "" || !requestsOnly) {
				tx.Drain(c, state.Deleted, "the claim was deleted")
			}
		}
		return nil
	})
	for _, m := range senders {
		m.Fail(err)
	}
}
