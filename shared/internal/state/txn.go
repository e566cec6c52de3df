package state

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Txn holds the records that a decision has read, and collects what it changes.
// Transitions change the records in place, so a Txn whose commit failed must be thrown away.
type Txn struct {
	*Snapshot
	// Requests holds those of the requests asked for that exist.
	Requests map[string]*Request
	Now      time.Time
	// PodsOn is set in a deployment with pods on.
	PodsOn bool

	// requested holds the names that have been asked for. lists holds the instance lists that have been read.
	requested map[string]bool
	lists     map[string]*InstanceList
	// standbys holds, by id, the claims of standby machines that have been read or changed.
	standbys map[string]*NodeClaim
	change   Change
}

// NewTxn begins a transaction on a source. A nil source is an empty table.
func NewTxn(source Source, now time.Time) *Txn {
	return &Txn{
		Snapshot: NewSnapshot(source), Requests: map[string]*Request{}, Now: now,
		requested: map[string]bool{}, lists: map[string]*InstanceList{},
	}
}

// Items counts the records that the change names so far.
func (tx *Txn) Items() int {
	return len(tx.change.Puts) + len(tx.change.Deletes) + len(tx.change.Checks)
}

// Change is one transaction. Each record in it must still be at the version that was read.
type Change struct {
	Puts, Deletes, Checks []Record
	Events                []PendingEvent
}

// PendingEvent is an event that the change will emit. Its detail is the subject as the transaction leaves it.
type PendingEvent struct {
	Type    api.EventType
	Subject Record
}

// Empty reports whether there is nothing to write.
func (c Change) Empty() bool { return len(c.Puts)+len(c.Deletes)+len(c.Events) == 0 }

// Put writes a record.
func (tx *Txn) Put(r Record) {
	tx.change.Deletes = without(tx.change.Deletes, r)
	tx.change.Puts = append(without(tx.change.Puts, r), r)
}

// Delete removes a record.
func (tx *Txn) Delete(r Record) {
	tx.change.Puts = without(tx.change.Puts, r)
	tx.change.Deletes = append(without(tx.change.Deletes, r), r)
}

// Check makes the commit fail if a record that it does not write has changed.
func (tx *Txn) Check(r Record) { tx.change.Checks = append(without(tx.change.Checks, r), r) }

// DependOn makes the commit fail unless a pool and its class are as they were read.
func (tx *Txn) DependOn(p *Pool) {
	tx.Check(p)
	tx.Check(tx.ClassRecord(p.ClassName()))
}

// RecordEvent stores an event with the change.
func (tx *Txn) RecordEvent(t api.EventType, subject Record) {
	if n := (PendingEvent{t, subject}); !slices.Contains(tx.change.Events, n) {
		tx.change.Events = append(tx.change.Events, n)
	}
}

// dropEvent drops an event whose cause the same change has undone.
func (tx *Txn) dropEvent(t api.EventType, subject Record) {
	tx.change.Events = slices.DeleteFunc(tx.change.Events, func(n PendingEvent) bool { return n == PendingEvent{t, subject} })
}

// Flush returns what has changed, and starts a new change.
func (tx *Txn) Flush() Change {
	c := tx.change
	tx.change = Change{}
	c.Checks = slices.DeleteFunc(c.Checks, func(r Record) bool {
		return slices.Contains(c.Puts, r) || slices.Contains(c.Deletes, r)
	})
	return c
}

func without(records []Record, r Record) []Record {
	return slices.DeleteFunc(records, func(o Record) bool { return o == r })
}

// discard deletes a record, which this change may be the first to write.
func (tx *Txn) discard(r Record) {
	if r.Stored().Version > 0 {
		tx.Delete(r)
	} else {
		tx.change.Puts = without(tx.change.Puts, r)
	}
}
