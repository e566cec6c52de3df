package state

import (
	"cmp"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// PendingEntry is a request's place in a pending queue. It is written along with the request, whose version guards it.
type PendingEntry struct {
	Versioned
	// Queue is the one pool that the request waits for, or empty for the queue that all pools share.
	Queue   string    `json:"queue,omitempty"`
	Request string    `json:"request"`
	Created time.Time `json:"created"`
	// SchedulingKey is equal for requests that the same machines would suit. Reason and Limits are what they last showed.
	SchedulingKey string `json:"fit"`
	Reason        string `json:"reason"`
	Limits        Queues `json:"limits,omitzero"`
	// FormerLimits is what Limits was before this change. Those pools' queues may have a new head.
	FormerLimits Queues `json:"-"`
}

// Compare orders entries oldest first.
func (e *PendingEntry) Compare(o *PendingEntry) int {
	return cmp.Or(e.Created.Compare(o.Created), strings.Compare(e.Request, o.Request))
}

// WaitsForLimit reports whether the request is queued for a pool's headroom.
func (r *Request) WaitsForLimit(pool string) bool { return r.Queued && r.Waiting.Limits.Has(pool) }

// MarkUnschedulable puts a request in a pending queue. It writes nothing if it is there for the same reason.
// Each pool or quota whose limit it waits for is marked as contended, so that no newcomer passes it.
func (tx *Txn) MarkUnschedulable(r *Request, why Reason, schedulingKey string) {
	why = why.after(r.Waiting, tx.Now)
	for _, queue := range why.Limits.Names() {
		tx.joinQueue(queue, r)
	}
	if r.Queued && r.Waiting == why {
		return
	}
	if r.Waiting.Code != why.Code {
		tx.RecordEvent(api.RequestWaiting, r)
	}
	queue := r.Spec.NodePool
	if pools := why.Limits.Names(); len(pools) == 1 {
		queue = pools[0]
	}
	if queue != r.Queue {
		tx.dequeue(r)
	}
	entry := r.entryIn(queue)
	entry.SchedulingKey, entry.Reason, entry.Limits = schedulingKey, why.Code, why.Limits
	r.Waiting, r.Queued, r.Queue = why, true, queue
	tx.Put(r)
	tx.Put(entry)
}

func (tx *Txn) dequeue(r *Request) {
	if r.Queued {
		tx.Delete(r.entryIn(r.Queue))
		r.Queued, r.Queue = false, ""
		tx.Put(r)
	}
}

// entryIn returns the same record for a queue each time, so that one change never names an item twice.
func (r *Request) entryIn(queue string) *PendingEntry {
	entry := cmp.Or(r.entries[queue], &PendingEntry{})
	put(&r.entries, queue, entry)
	*entry = PendingEntry{Queue: queue, Request: r.Name, Created: r.Created, FormerLimits: r.Waiting.Limits}
	return entry
}

// Contention says whether requests are queued for a pool's headroom.
type Contention bool

// While a pool is Contended, only the head of its queue may launch.
const (
	Uncontended Contention = false
	Contended   Contention = true
)

// SetContention records whether requests are queued for a pool's headroom.
func (tx *Txn) SetContention(pool string, c Contention) {
	if u := tx.UsageOf(pool); u.Contention != c {
		u.Contention = c
		tx.Put(u)
	}
}
