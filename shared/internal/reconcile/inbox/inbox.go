// Package inbox opens a queue's batch: it reads each message, holds it to what
// that queue and that sender may ask, and moves the rejected to the dead-letter queue.
package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Message is one opened message. It holds Documents, a Requeue or an EC2Event.
type Message struct {
	Documents []manifest.Document
	Requeue   reconcile.Requeue
	EC2Event  EC2Event
	Sent      state.Sent

	record events.SQSMessage
	origin queue.MessageOrigin
	// rejected ends in the dead-letter queue. failed is delivered again.
	rejected, failed error
}

// Reject sends the whole message to the dead-letter queue.
func (m *Message) Reject(reason error) {
	if m.rejected == nil {
		m.rejected = reason
	}
}

// Fail has the message delivered again, unless err is nil.
func (m *Message) Fail(err error) {
	if m.failed == nil {
		m.failed = err
	}
}

// Live reports whether the message has been neither rejected nor failed.
func (m *Message) Live() bool { return m.rejected == nil && m.failed == nil }

// Names returns what the messages' requeues name for a subject, without repeats.
func Names(messages []*Message, subject reconcile.Subject) []string {
	var names []string
	seen := map[string]bool{}
	for _, m := range messages {
		for _, name := range m.Requeue.Names {
			if m.Requeue.Subject == subject && !seen[name] {
				names, seen[name] = append(names, name), true
			}
		}
	}
	return names
}

// Handle opens a batch, passes the acceptable messages to handle, and settles each by what handle marked on it.
func Handle(ctx context.Context, run *reconcile.Run, q deployment.Queue, batch events.SQSEvent, handle func([]*Message)) events.SQSEventResponse {
	var all, live []*Message
	for _, record := range batch.Records {
		m := open(q, record, time.Now())
		restrictOwnMachines(ctx, run, m)
		all = append(all, m)
		if m.Live() {
			live = append(live, m)
		}
	}
	if len(live) > 0 { // the shortest chain counts, or one long chain would stop the requeues of the whole batch
		run.Hops = max(slices.MinFunc(live, func(a, b *Message) int { return cmp.Compare(a.Requeue.Hops, b.Requeue.Hops) }).Requeue.Hops, 0)
	}
	for _, m := range live {
		run.NoteRequeue(m.Requeue)
	}
	handle(live)

	response := events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}
	for _, m := range all {
		if m.rejected != nil {
			m.failed = deadLetter(ctx, run, q, m)
		}
		if m.failed != nil {
			run.Log.ErrorContext(ctx, "message will be delivered again", "messageID", m.record.MessageId, "error", m.failed)
			redeliverSoon(ctx, run, q, m.record)
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.record.MessageId})
		}
	}
	return response
}

var redeliveryBackoff = backoff.Policy{Base: 6 * time.Second, Cap: 10 * time.Minute}

// redeliverSoon has a failed message return in seconds, then ever more slowly. The visibility
// timeout alone would outlast a spot warning, a ready timeout or a lease's last minutes.
func redeliverSoon(ctx context.Context, run *reconcile.Run, q deployment.Queue, record events.SQSMessage) {
	receives, _ := strconv.Atoi(record.Attributes["ApproximateReceiveCount"])
	if err := run.Queues.Redeliver(ctx, q, record.ReceiptHandle, redeliveryBackoff.Delay(receives-1, record.MessageId)); err != nil {
		run.Log.WarnContext(ctx, "message waits out its visibility timeout", "messageID", record.MessageId, "error", err)
	}
}

func deadLetter(ctx context.Context, run *reconcile.Run, q deployment.Queue, m *Message) error {
	// A reason may quote characters that SQS refuses in an attribute.
	reason := strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, fmt.Sprintf("%.2000s", m.rejected))
	letter := queue.DeadLetterMessage(m.record.Body, m.origin, q, reason, errors.Is(m.rejected, ErrForbidden))
	if _, err := run.Queues.Send(ctx, deployment.DeadQueue, letter); err != nil {
		return fmt.Errorf("rejecting a message (%s): %w", reason, err)
	}
	run.Log.WarnContext(ctx, "message rejected", "messageID", m.origin.ID, "reason", reason)
	rejection := api.Rejection{MessageID: m.origin.ID, Queue: string(q), Reason: reason}
	stored := &state.Rejection{MessageID: m.origin.ID, Reason: reason, At: time.Now().UTC()}
	if err := reconcile.Report(ctx, run, api.MessageRejected, m.origin.ID, rejection, stored); err != nil {
		return fmt.Errorf("reporting a rejection: %w", err)
	}
	return nil
}

// LongestDelay returns the longest that one of the messages has been on its queue. Requeues are delayed on purpose, and do not count.
func LongestDelay(messages []*Message) (longest time.Duration) {
	for _, m := range messages {
		if m.Requeue.Subject == "" && !m.origin.Sent.IsZero() {
			longest = max(longest, time.Since(m.origin.Sent))
		}
	}
	return longest
}
