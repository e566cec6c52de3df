package nodeclaim

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Access says which machines a queue's messages may act on.
type Access int

// The kinds of access.
const (
	AnyMachine Access = iota
	// RequestMachines leaves out the machines that belong to a pool.
	RequestMachines
)

// HandleSignalsAndDeletes applies the Signals and the Deletes of claims in a batch.
func HandleSignalsAndDeletes(ctx context.Context, run *reconcile.Run, messages []*inbox.Message, access Access) {
	requestsOnly := access == RequestMachines
	manifestsByID := map[string][]api.Manifest{}
	var senders []*inbox.Message
	for _, m := range messages {
		for _, doc := range m.Documents {
			if id := route.InstanceOf(doc.Manifest); id != "" && m.Live() {
				manifestsByID[id], senders = append(manifestsByID[id], doc.Manifest), append(senders, m)
			}
		}
	}
	err := run.UpdateClaims(ctx, slices.Sorted(maps.Keys(manifestsByID)), func(tx *state.Txn, m state.ClaimLookup) error {
		for _, doc := range manifestsByID[m.Index.ID] {
			if signal, ok := doc.(*api.Signal); ok {
				tx.Signal(m, state.EarlySignal{State: signal.Spec.State, Message: signal.Spec.Message, RequestsOnly: requestsOnly})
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

// RejectPoolMachines rejects each message that names a machine which no request owns.
func RejectPoolMachines(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	for _, m := range messages {
		var ids []string
		for _, doc := range m.Documents {
			if id := route.InstanceOf(doc.Manifest); id != "" {
				ids = append(ids, id)
			}
		}
		machines, err := run.Store.LookUpClaims(ctx, ids...)
		m.Fail(err)
		for _, doc := range m.Documents {
			m.Reject(inbox.ForRequestsOnly(doc.Manifest, machines[route.InstanceOf(doc.Manifest)].Claim))
		}
	}
}
