package request

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// requestOp is a request or its Delete, with the message that brought it.
type requestOp struct {
	message *inbox.Message
	name    string
	// request is nil for a Delete.
	request *api.CapacityRequest
}

func opsOf(messages []*inbox.Message) (ops []requestOp) {
	for _, m := range messages {
		for _, doc := range m.Documents {
			if r, ok := doc.Manifest.(*api.CapacityRequest); ok {
				ops = append(ops, requestOp{m, r.Metadata.Name, r})
			} else if d, ok := doc.Manifest.(*api.Delete); ok && d.Target.Kind == api.KindRequest {
				ops = append(ops, requestOp{m, d.Target.Name, nil})
			}
		}
	}
	return ops
}

func opsFor(ops []requestOp, names []string) []requestOp {
	return slices.DeleteFunc(slices.Clone(ops), func(o requestOp) bool { return !slices.Contains(names, o.name) })
}

func (o requestOp) isDelete() bool { return o.request == nil }

// apply is repeatable: an operation that is already stored changes nothing.
func (o requestOp) apply(run *reconcile.Run, tx *state.Txn) {
	if !o.message.Live() {
		return
	}
	if o.isDelete() {
		tx.DeleteRequest(o.name)
	} else if err := tx.ApplyRequest(o.request, state.ApplyOptions{Sent: o.message.Sent, UID: run.NewID()}); err != nil {
		o.reject(err)
	}
}

func (o requestOp) reject(err error) {
	o.message.Reject(fmt.Errorf("%s %q: %w", api.KindRequest, o.name, err))
}

// admit rejects, before any of it takes effect, each message that reuses a name: a stored one, or one earlier in the batch.
func admit(tx *state.Txn, ops []requestOp) {
	first := map[string]requestOp{}
	for _, o := range ops {
		if o.request == nil || !o.message.Live() {
			continue
		}
		earlier, seen := first[o.name]
		switch err := tx.AdmitRequest(o.request); {
		case err != nil:
			o.reject(err)
		case !seen || !earlier.message.Live():
			first[o.name] = o
		case !state.SameSpec(earlier.request.Spec, o.request.Spec):
			o.reject(state.ErrNameTaken)
		}
	}
}

func fail(ops []requestOp, err error) {
	for _, o := range ops {
		o.message.Fail(err)
	}
}
