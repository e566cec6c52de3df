package state

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Books holds the records that a decision has read, and collects what it changes.
// Transitions change the records in place, so books whose commit failed must be thrown away.
type Books struct {
	*Config
	// Requests holds those of the requests asked for that exist.
	Requests map[string]*Request
	Now      time.Time

	change Change
}

// Change is one transaction. Each record in it must still be at the version that was read.
type Change struct {
	Puts, Deletes, Checks []Record
	Notices               []Notice
}

// Notice is an event to come. Its detail is the subject as the transaction leaves it.
type Notice struct {
	Type    api.EventType
	Subject Record
}

// Empty reports whether there is nothing to write.
func (c Change) Empty() bool { return len(c.Puts)+len(c.Deletes)+len(c.Notices) == 0 }

// Put writes a record.
func (b *Books) Put(r Record) {
	b.change.Deletes = without(b.change.Deletes, r)
	b.change.Puts = append(without(b.change.Puts, r), r)
}

// Delete removes a record.
func (b *Books) Delete(r Record) {
	b.change.Puts = without(b.change.Puts, r)
	b.change.Deletes = append(without(b.change.Deletes, r), r)
}

// Check makes the change depend on a record that it does not write.
func (b *Books) Check(r Record) { b.change.Checks = append(without(b.change.Checks, r), r) }

// DependOn makes the change hold only while a pool and its class are as they were read.
func (b *Books) DependOn(p *Pool) {
	b.Check(p)
	if class := b.Classes[p.ClassName()]; class != nil {
		b.Check(class)
	}
}

// Announce stores an event with the change.
func (b *Books) Announce(t api.EventType, subject Record) {
	if n := (Notice{t, subject}); !slices.Contains(b.change.Notices, n) {
		b.change.Notices = append(b.change.Notices, n)
	}
}

// retract drops an event whose cause the same change has undone.
func (b *Books) retract(t api.EventType, subject Record) {
	b.change.Notices = slices.DeleteFunc(b.change.Notices, func(n Notice) bool { return n == Notice{t, subject} })
}

// Take returns what has changed, and starts a new change.
func (b *Books) Take() Change {
	c := b.change
	b.change = Change{}
	c.Checks = slices.DeleteFunc(c.Checks, func(r Record) bool {
		return slices.Contains(c.Puts, r) || slices.Contains(c.Deletes, r)
	})
	return c
}

func without(records []Record, r Record) []Record {
	return slices.DeleteFunc(records, func(o Record) bool { return o == r })
}

// Journal holds the events of one transaction.
type Journal struct {
	Versioned
	// ID starts with the time, so that journals sort by it.
	ID     string      `json:"id"`
	Events []api.Event `json:"events"`
}

// Expires implements Expiring.
func (j *Journal) Expires() time.Time { return j.Events[0].Time.Add(Retention) }

// Unsent stands beside a Journal until its events are on the bus.
type Unsent struct {
	Versioned
	Journal string `json:"journal"`
}

// Due implements Scheduled. It leaves the worker that stored the events time to send them.
func (*Unsent) Due(now time.Time) time.Time { return now.Add(30 * time.Second) }
