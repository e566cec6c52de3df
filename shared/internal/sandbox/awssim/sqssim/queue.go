package sqssim

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/google/btree"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Queue describes a queue.
type Queue struct {
	Name                   string
	Visibility, Retention  time.Duration
	Delay, ReceiveWaitTime time.Duration
	// DeadLetter names the queue that takes a message once it has been received MaxReceives times.
	DeadLetter  string
	MaxReceives int
}

// Ref identifies one copy of a message. Duplicates share an ID but not a Ref.
type Ref uint64

// Message is a message in a queue.
type Message struct {
	Ref                Ref
	ID, Body, SenderID string
	Attributes         map[string]Attribute
	Sent, VisibleAt    time.Time
	FirstReceived      time.Time
	Receives           int
	// DeadLetterSource is the ARN of the queue whose redrive policy moved the message here.
	DeadLetterSource string

	received time.Time // zero until it is received from its present queue
}

type queue struct {
	Queue
	arn             string
	dead            *queue
	created, purged time.Time
	byRef           map[Ref]*Message
	byVisibility    *btree.BTreeG[*Message]
	changed         chan struct{} // non-nil while someone waits
}

func visibleSooner(a, b *Message) bool {
	return cmp.Or(a.VisibleAt.Compare(b.VisibleAt), cmp.Compare(a.Ref, b.Ref)) < 0
}

// justAfter is a position between the messages that are visible at a time and the rest.
func justAfter(now time.Time) *Message { return &Message{VisibleAt: now, Ref: math.MaxUint64} }

// place adds a message, or moves one that is already there.
func (q *queue) place(m *Message, visibleAt time.Time) {
	q.remove(m)
	m.VisibleAt = visibleAt
	q.byRef[m.Ref] = m
	q.byVisibility.ReplaceOrInsert(m)
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

func (q *queue) remove(m *Message) {
	delete(q.byRef, m.Ref)
	q.byVisibility.Delete(m)
}

func (q *queue) expired(m *Message, now time.Time) bool { return now.Sub(m.Sent) >= q.Retention }

// each visits the messages that retention has kept, soonest visible first, until visit returns false.
func (q *queue) each(now time.Time, visit func(*Message) bool) {
	q.byVisibility.Ascend(func(m *Message) bool { return q.expired(m, now) || visit(m) })
}

func (q *queue) nextVisible(now time.Time) (at time.Time, found bool) {
	q.byVisibility.AscendGreaterOrEqual(justAfter(now), func(m *Message) bool {
		at, found = m.VisibleAt, true
		return false
	})
	return at, found
}

// shed removes a message that may no longer be delivered. Like SQS, it acts only when a receive comes to it.
func (q *queue) shed(m *Message, now time.Time) bool {
	switch {
	case q.expired(m, now):
		q.remove(m)
	case q.dead != nil && m.Receives >= q.MaxReceives:
		q.remove(m)
		m.DeadLetterSource, m.received = q.arn, time.Time{}
		q.dead.place(m, now)
	default:
		return false
	}
	return true
}

// receive delivers up to limit of the messages that have been visible longest.
func (q *queue) receive(limit int, visibility time.Duration, now time.Time) []Message {
	// They are held aside until the end, or a visibility of zero would deliver one twice.
	var taken []*Message
	for len(taken) < limit {
		m, found := q.byVisibility.Min()
		if !found || m.VisibleAt.After(now) {
			break
		}
		if !q.shed(m, now) {
			q.remove(m)
			taken = append(taken, m)
		}
	}
	delivered := make([]Message, len(taken))
	for i, m := range taken {
		delivered[i] = q.deliver(m, visibility, now)
	}
	return delivered
}

func (q *queue) deliver(m *Message, visibility time.Duration, now time.Time) Message {
	m.Receives++
	if m.Receives == 1 {
		m.FirstReceived = now
	}
	m.received = now
	q.place(m, now.Add(visibility))
	return *m
}

const receiptFormat = "AQEB-%d-%d-%s"

func (q *queue) receipt(m Message) string {
	return fmt.Sprintf(receiptFormat, m.Ref, m.Receives, q.Name)
}

// redeem returns the message that a receipt is for, or nil if it has gone or been received again.
func (q *queue) redeem(receipt string) (*Message, error) {
	var (
		ref      Ref
		receives int
		name     string
	)
	if _, err := fmt.Sscanf(receipt, receiptFormat, &ref, &receives, &name); err != nil || name != q.Name {
		return nil, wire.Errorf("ReceiptHandleIsInvalid", "The input receipt handle %q is not a valid receipt handle.", receipt)
	}
	if m := q.byRef[ref]; m != nil && m.Receives == receives {
		return m, nil
	}
	return nil, nil
}
