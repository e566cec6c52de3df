package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Report stores an event that goes with no change.
func Report[D api.Rejection | api.Stray](ctx context.Context, r *Run, t api.EventType, name string, detail D) error {
	body, err := json.Marshal(detail)
	if err != nil {
		return err
	}
	return r.RetryOnConflict(ctx, func() error {
		return r.commit(ctx, state.Change{}, []api.Event{{Type: t, Name: name, Detail: body}}, time.Now().UTC())
	})
}

// commit adds the events to the change, so that neither is stored without the other.
func (r *Run) commit(ctx context.Context, change state.Change, events []api.Event, now time.Time) error {
	batches := r.eventBatches(events, now)
	change.Puts = slices.Clip(change.Puts)
	for _, batch := range batches {
		change.Puts = append(change.Puts, batch, &state.OutboxEntry{Batch: batch.ID})
	}
	if err := r.Store.Commit(ctx, change, now); err != nil {
		return err
	}
	for _, e := range events {
		r.Log.InfoContext(ctx, "state changed", "event", e.Type, "name", e.Name)
	}
	r.outbox = append(r.outbox, batches...)
	return nil
}

// eventBatches divides events so that each item fits the table, however badly it compresses.
func (r *Run) eventBatches(events []api.Event, now time.Time) []*state.EventBatch {
	const maxBytes = 350_000
	var batches []*state.EventBatch
	var id string
	size := maxBytes
	for i, e := range events {
		if i == 0 {
			id = time.Now().UTC().Format(store.SortableTime) + "-" + r.NewID()[:8]
		}
		e.ID, e.Time = fmt.Sprintf("%s-%03d", id, i), now
		size += len(e.Detail)
		if size > maxBytes {
			batches, size = append(batches, &state.EventBatch{ID: e.ID}), len(e.Detail)
		}
		last := batches[len(batches)-1]
		last.Events = append(last.Events, e)
	}
	return batches
}

// Publish puts the events that the run has stored so far on the bus.
func (r *Run) Publish(ctx context.Context) {
	if err := r.PublishBatches(ctx, r.outbox); err != nil {
		r.Log.WarnContext(ctx, "events left to the sweep", "error", err)
	}
	r.outbox = nil
}

// PublishBatches puts event batches on the bus, and marks them sent.
func (e *Env) PublishBatches(ctx context.Context, batches []*state.EventBatch) error {
	var events []api.Event
	var markers []state.Record
	for _, batch := range batches {
		events, markers = append(events, batch.Events...), append(markers, &state.OutboxEntry{Batch: batch.ID})
	}
	if err := e.Events.Publish(ctx, events); err != nil {
		return err
	}
	return e.Store.Discard(ctx, markers)
}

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
		class := s.View()
		class.Spec.UserData = "" // it often holds secrets
		detail, err = json.Marshal(class)
		return s.Name, detail, err
	case *state.Pool:
		detail, err = json.Marshal(tx.ViewPool(s))
		return s.Name, detail, err
	case *state.NodeClaim:
		detail, err = json.Marshal(s.View())
		return s.ID, detail, err
	case *state.Request:
		nodes, err := r.nodesAfter(ctx, s, change)
		if err != nil {
			return "", nil, err
		}
		detail, err = json.Marshal(s.View(nodes))
		return s.Name, detail, err
	default:
		return "", nil, fmt.Errorf("%T has no events", subject)
	}
}

// nodesAfter lists a request's machines as the change leaves them. It reads them only if the change does not hold them all.
func (r *Run) nodesAfter(ctx context.Context, request *state.Request, change state.Change) ([]string, error) {
	idsIn := func(records []state.Record) (ids []string) {
		for _, record := range records {
			if c, ok := record.(*state.NodeClaim); ok && c.Request == request.Name {
				ids = append(ids, c.ID)
			}
		}
		return ids
	}
	nodes, gone := idsIn(change.Puts), idsIn(change.Deletes)
	if len(nodes) < request.Machines {
		stored, err := r.Store.InstanceIDs(ctx, request)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, slices.DeleteFunc(stored, func(id string) bool { return slices.Contains(gone, id) })...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), nil
}
