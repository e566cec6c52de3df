package sqssim

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

// Batch is what Lambda's poller has received for one invocation. Its Event has no records if nothing was visible.
type Batch struct {
	Queue    string
	Event    events.SQSEvent
	Messages []Message // in the order of the records
}

// Take receives up to limit of the messages that have been visible longest.
func (s *Service) Take(queue string, limit int) Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.must(queue)
	return s.batch(q, q.receive(limit, q.Visibility, time.Now()))
}

// Await is Take, but waits until there is a message or ctx ends.
func (s *Service) Await(ctx context.Context, queue string, limit int) Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.must(queue)
	return s.batch(q, s.poll(ctx, q, limit, q.Visibility))
}

// TakeChosen receives these messages, in this order. It skips those that are not
// visible, and redrives those that have been received too often.
func (s *Service) TakeChosen(queue string, refs ...Ref) Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, now := s.must(queue), time.Now()
	var messages []Message
	for _, ref := range refs {
		if m := q.byRef[ref]; m != nil && !m.VisibleAt.After(now) && !q.shed(m, now) {
			messages = append(messages, q.deliver(m, q.Visibility, now))
		}
	}
	return s.batch(q, messages)
}

func (s *Service) batch(q *queue, messages []Message) Batch {
	b := Batch{Queue: q.Name, Messages: messages}
	for _, m := range messages {
		attributes := make(map[string]events.SQSMessageAttribute, len(m.Attributes))
		for name, a := range m.Attributes {
			converted := events.SQSMessageAttribute{DataType: a.DataType, BinaryValue: a.BinaryValue}
			if a.BinaryValue == nil {
				converted.StringValue = &a.StringValue
			}
			attributes[name] = converted
		}
		b.Event.Records = append(b.Event.Records, events.SQSMessage{
			MessageId: m.ID, ReceiptHandle: q.receipt(m), Body: m.Body, Md5OfBody: digest([]byte(m.Body)),
			Attributes: m.systemAttributes(), MessageAttributes: attributes, Md5OfMessageAttributes: digestAttributes(m.Attributes),
			EventSource: "aws:sqs", EventSourceARN: q.arn, AWSRegion: s.region,
		})
	}
	return b
}

// Finish takes an invocation's result as Lambda does: the messages that it lists have failed, and
// the rest are deleted. After an error, or an id that is not in the batch, all have failed.
// It returns the failed ones, which come back when their visibility timeout ends.
func (s *Service) Finish(b Batch, response events.SQSEventResponse, err error) (failed []Message) {
	if err != nil {
		return b.Messages
	}
	listed := map[string]bool{}
	for _, f := range response.BatchItemFailures {
		if !slices.ContainsFunc(b.Messages, func(m Message) bool { return m.ID == f.ItemIdentifier }) {
			return b.Messages
		}
		listed[f.ItemIdentifier] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.must(b.Queue)
	for _, m := range b.Messages {
		if listed[m.ID] {
			failed = append(failed, m)
		} else {
			_ = q.delete(q.receipt(m)) // our own receipts are well formed
		}
	}
	return failed
}
