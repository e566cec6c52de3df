package request

import (
	"context"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// order is a request or its Delete, with the message that brought it.
type order struct {
	message *inbox.Message
	name    string
	// request is nil for a Delete.
	request *api.CapacityRequest
}

func ordersOf(messages []*inbox.Message) (orders []order, names []string) {
	for _, m := range messages {
		for _, doc := range m.Documents {
			if r, ok := doc.Manifest.(*api.CapacityRequest); ok {
				orders = append(orders, order{m, r.Metadata.Name, r})
			} else if d, ok := doc.Manifest.(*api.Delete); ok && d.Target.Kind == api.KindRequest {
				orders = append(orders, order{m, d.Target.Name, nil})
			}
		}
	}
	for _, o := range orders {
		if !slices.Contains(names, o.name) {
			names = append(names, o.name)
		}
	}
	return orders, names
}

// apply is repeatable: an order that the books already show changes nothing.
func (o order) apply(run *reconcile.Run, b *state.Books) {
	if !o.message.Live() {
		return
	}
	if o.request == nil {
		b.DeleteRequest(o.name)
	} else if err := b.ApplyRequest(o.request, state.Arrival{Sent: o.message.Sent, UID: run.NewID()}); err != nil {
		o.reject(err)
	}
}

func (o order) reject(err error) {
	o.message.Reject(fmt.Errorf("%s %q: %w", api.KindRequest, o.name, err))
}

// serveMessages applies the batch's requests and their Deletes, and launches for them.
func (w *Worker) serveMessages(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	admitMachines(ctx, run, messages)
	orders, names := ordersOf(messages)
	if len(orders) == 0 {
		return
	}
	b, err := run.Books(ctx, names...)
	if err != nil {
		fail(orders, err)
		return
	}
	admit(b, orders)

	// A request that comes again while its launch is open has probably lost its worker.
	var open []string
	for _, o := range orders {
		if r := b.Requests[o.name]; r != nil && r.Launch != "" && o.message.Live() && !slices.Contains(open, r.Launch) {
			open = append(open, r.Launch)
		}
	}
	if len(open) > 0 {
		w.resume(ctx, run, open, true)
		b = nil
	}
	for chunk := range slices.Chunk(names, state.MaxShares) {
		d := &desk{Worker: w, run: run, names: chunk, books: b}
		d.orders = slices.DeleteFunc(slices.Clone(orders), func(o order) bool { return !slices.Contains(chunk, o.name) })
		fail(d.orders, d.serve(ctx))
		b = nil
	}
}

// admit rejects, before any of it takes effect, each message that reuses a name: a stored one, or one earlier in the batch.
func admit(b *state.Books, orders []order) {
	first := map[string]order{}
	for _, o := range orders {
		if o.request == nil || !o.message.Live() {
			continue
		}
		earlier, seen := first[o.name]
		switch err := b.AdmitRequest(o.request); {
		case err != nil:
			o.reject(err)
		case !seen || !earlier.message.Live():
			first[o.name] = o
		case !state.SameAsk(earlier.request.Spec, o.request.Spec):
			o.reject(state.ErrNameTaken)
		}
	}
}

// admitMachines rejects each message that reaches for a static pool's machine.
func admitMachines(ctx context.Context, run *reconcile.Run, messages []*inbox.Message) {
	for _, m := range messages {
		var ids []string
		for _, doc := range m.Documents {
			if id := inbox.MachineOf(doc.Manifest); id != "" {
				ids = append(ids, id)
			}
		}
		machines, err := run.Store.Machines(ctx, ids...)
		m.Fail(err)
		for _, doc := range m.Documents {
			m.Reject(inbox.ForRequestsOnly(doc.Manifest, machines[inbox.MachineOf(doc.Manifest)].Claim))
		}
	}
}

func fail(orders []order, err error) {
	for _, o := range orders {
		o.message.Fail(err)
	}
}
