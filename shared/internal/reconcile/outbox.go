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

// outbox holds the event batches that a run has stored.
type outbox struct {
	unsent, sent []*state.EventBatch
	// failing is set once the bus has failed, so that it does not hold up every commit.
	failing bool
}

// Report stores and publishes an event that goes with no change of state, and stores any records beside it.
func Report[D api.Rejection | api.Stray](ctx context.Context, r *Run, t api.EventType, name string, detail D, beside ...state.Record) error {
	body, err := json.Marshal(detail)
	if err != nil {
		return err
	}
	defer r.Publish(ctx)
	return r.RetryOnConflict(ctx, func() error {
		return r.store(ctx, state.Change{Puts: beside}, []api.Event{{Type: t, Name: name, Detail: body}}, time.Now().UTC())
	})
}

// store adds the events to the change, so that neither is stored without the other.
func (r *Run) store(ctx context.Context, change state.Change, events []api.Event, now time.Time) error {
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
	r.outbox.unsent = append(r.outbox.unsent, batches...)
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

// Outbox entries are deleted in bulk, and well before the sweep would publish their events again.
const (
	maxSentBatches = 25
	maxSentAge     = 10 * time.Second
)

// Publish puts the events that the run has stored so far on the bus.
func (r *Run) Publish(ctx context.Context) {
	o := &r.outbox
	if o.failing {
		o.unsent = o.unsent[:min(len(o.unsent), maxSentBatches)] // the rest would only take memory: the sweep sends them
		return
	}
	r.publishUnsent(ctx)
	if len(o.sent) >= maxSentBatches || len(o.sent) > 0 && time.Since(o.sent[0].Events[0].Time) >= maxSentAge {
		r.deleteSent(ctx)
	}
}

func (r *Run) flushOutbox(ctx context.Context) {
	r.publishUnsent(ctx)
	r.deleteSent(ctx)
}

func (r *Run) publishUnsent(ctx context.Context) {
	o := &r.outbox
	if len(o.unsent) == 0 {
		return
	}
	err := r.putEvents(ctx, o.unsent)
	o.failing = err != nil
	if err != nil {
		r.Log.WarnContext(ctx, "events will be published later", "error", err)
		return
	}
	o.sent, o.unsent = append(o.sent, o.unsent...), nil
}

func (r *Run) deleteSent(ctx context.Context) {
	r.LogDeferred(ctx, r.deleteOutboxEntries(ctx, r.outbox.sent))
	r.outbox.sent = nil
}

// PublishBatches puts stored event batches on the bus, and takes them out of the outbox.
func (r *Run) PublishBatches(ctx context.Context, batches []*state.EventBatch) error {
	if err := r.putEvents(ctx, batches); err != nil {
		return err
	}
	return r.deleteOutboxEntries(ctx, batches)
}

// putEvents sets aside an event that the bus can never take, so that it does not block those after it. It stays readable in the table.
func (r *Run) putEvents(ctx context.Context, batches []*state.EventBatch) error {
	var events []api.Event
	for _, batch := range batches {
		events = append(events, batch.Events...)
	}
	ctx, cancel := CallContext(ctx)
	defer cancel()
	refused, err := r.Events.Publish(ctx, events)
	for _, refusal := range refused {
		r.Log.ErrorContext(ctx, "event cannot be published", "event", refusal.Event.Type, "id", refusal.Event.ID, "reason", refusal.Reason)
	}
	return err
}

func (r *Run) deleteOutboxEntries(ctx context.Context, batches []*state.EventBatch) error {
	var entries []state.Record
	for _, batch := range batches {
		entries = append(entries, &state.OutboxEntry{Batch: batch.ID})
	}
	return r.Store.Discard(ctx, entries)
}
