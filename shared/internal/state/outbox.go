package state

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// EventBatch holds the events of one transaction.
type EventBatch struct {
	Versioned
	// ID starts with the time, so that batches sort by it.
	ID     string      `json:"id"`
	Events []api.Event `json:"events"`
}

// Expires implements Expiring.
func (batch *EventBatch) Expires() time.Time { return batch.Events[0].Time.Add(Retention) }

// OutboxEntry marks an EventBatch whose events are not on the bus yet.
type OutboxEntry struct {
	Versioned
	Batch string `json:"journal"`
}

// Due implements Scheduled. It leaves the worker that stored the events time to send them.
func (*OutboxEntry) Due(now time.Time) time.Time { return now.Add(30 * time.Second) }

// Rejection is why a message was refused. Its sender looks it up by id, instead of following every event.
type Rejection struct {
	Versioned
	MessageID string    `json:"messageID"`
	Reason    string    `json:"reason"`
	At        time.Time `json:"at"`
}

// Expires implements Expiring.
func (r *Rejection) Expires() time.Time { return r.At.Add(Retention) }
