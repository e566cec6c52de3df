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

// Obey applies the Signals and the Deletes of claims in a batch. With requestsOnly, static pools' machines are out of their reach.
func Obey(ctx context.Context, run *reconcile.Run, messages []*inbox.Message, requestsOnly bool) {
	words := map[string][]api.Manifest{}
	var senders []*inbox.Message
	for _, m := range messages {
		for _, doc := range m.Documents {
			if id := inbox.MachineOf(doc.Manifest); id != "" && m.Live() {
				words[id], senders = append(words[id], doc.Manifest), append(senders, m)
			}
		}
	}
	err := run.UpdateMachines(ctx, slices.Sorted(maps.Keys(words)), func(b *state.Books, m state.Machine) error {
		for _, word := range words[m.Locator.ID] {
			if signal, ok := word.(*api.Signal); ok {
				b.Signal(m, state.EarlySignal{State: signal.Spec.State, RequestsOnly: requestsOnly})
			} else if c := m.Claim; c != nil && (c.Request != "" || !requestsOnly) {
				b.End(c, state.Deleted, "the claim was deleted")
			}
		}
		return nil
	})
	for _, m := range senders {
		m.Fail(err)
	}
}
