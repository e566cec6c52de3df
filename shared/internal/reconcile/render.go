package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// render turns a change's pending events into events. Each shows its object as it will be once the change is stored.
func (r *Run) render(ctx context.Context, tx *state.Txn, change state.Change) ([]api.Event, error) {
	var events []api.Event
	for _, n := range change.Events {
		version := n.Subject.Stored()
		written := int64(0)
		if slices.Contains(change.Puts, n.Subject) {
			written = 1
		}
		version.Version += written
		name, detail, err := r.detail(ctx, tx, change, n.Subject)
		version.Version -= written
		if err != nil {
			return nil, fmt.Errorf("describing event %s: %w", n.Type, err)
		}
		events = append(events, api.Event{Type: n.Type, Name: name, Detail: detail})
	}
	return events, nil
}

func (r *Run) detail(ctx context.Context, tx *state.Txn, change state.Change, subject state.Record) (name string, detail []byte, err error) {
	switch s := subject.(type) {
	case *state.Class:
		class := view.Class(s)
		class.Spec.UserData = "" // it often holds secrets
		detail, err = json.Marshal(class)
		return s.Name, detail, err
	case *state.Pool:
		detail, err = json.Marshal(view.Pool(tx.Snapshot, s))
		return s.Name, detail, err
	case *state.Profile:
		detail, err = json.Marshal(view.Profile(tx.Snapshot, s))
		return s.Name, detail, err
	case *state.Quota:
		detail, err = json.Marshal(view.Quota(tx.Snapshot, s))
		return s.Name, detail, err
	case *state.Pricing:
		detail, err = json.Marshal(view.Pricing(tx.Snapshot, s))
		return s.Name, detail, err
	case *state.Overlay:
		detail, err = json.Marshal(view.Overlay(tx.Snapshot, s))
		return s.Name, detail, err
	case *state.Move:
		detail, err = json.Marshal(view.Move(s))
		return s.ID, detail, err
	case *state.NodeClaim:
		detail, err = json.Marshal(view.NodeClaim(s))
		return s.ID, detail, err
	case *state.Request:
		nodes, err := r.Store.InstanceIDs(ctx, tx, s, change.Deletes...)
		if err != nil {
			return "", nil, err
		}
		detail, err = json.Marshal(view.Request(s, nodes))
		return s.Name, detail, err
	default:
		return "", nil, fmt.Errorf("%T has no events", subject)
	}
}
