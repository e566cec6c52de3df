package sqssim

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type receiveInput struct {
	address
	MaxNumberOfMessages, VisibilityTimeout, WaitTimeSeconds            *int
	AttributeNames, MessageSystemAttributeNames, MessageAttributeNames []string
}

type received struct {
	MessageID                      string `json:"MessageId"`
	ReceiptHandle, Body, MD5OfBody string
	Attributes                     map[string]string    `json:",omitempty"`
	MessageAttributes              map[string]Attribute `json:",omitempty"`
	MD5OfMessageAttributes         string               `json:",omitempty"`
}

type receiveOutput struct {
	Messages []received `json:",omitempty"`
}

func (s *Service) receiveMessage(r *http.Request, in *receiveInput) (out receiveOutput, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(in.address)
	if err != nil {
		return out, err
	}
	limit := 1
	if in.MaxNumberOfMessages != nil {
		limit = *in.MaxNumberOfMessages
	}
	if limit < 1 || limit > maxBatch {
		return out, invalid("Value %d for parameter MaxNumberOfMessages is invalid. Reason: Must be between 1 and 10.", limit)
	}
	visibility, err := seconds("VisibilityTimeout", in.VisibilityTimeout, q.Visibility, maxVisibility)
	if err != nil {
		return out, err
	}
	wait, err := seconds("WaitTimeSeconds", in.WaitTimeSeconds, q.ReceiveWaitTime, maxWait)
	if err != nil {
		return out, err
	}

	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	for _, m := range s.poll(ctx, q, limit, visibility) {
		attributes := in.wanted(m.Attributes)
		out.Messages = append(out.Messages, received{
			MessageID: m.ID, ReceiptHandle: q.receipt(m), Body: m.Body, MD5OfBody: digest([]byte(m.Body)),
			Attributes:        selected(m.systemAttributes(), slices.Concat(in.AttributeNames, in.MessageSystemAttributeNames)),
			MessageAttributes: attributes, MD5OfMessageAttributes: digestAttributes(attributes),
		})
	}
	return out, nil
}

// poll receives at least once, and then until there are messages or ctx ends. It lets go of the lock to wait.
func (s *Service) poll(ctx context.Context, q *queue, limit int, visibility time.Duration) []Message {
	for {
		now := time.Now()
		if messages := q.receive(limit, visibility, now); len(messages) > 0 || ctx.Err() != nil {
			return messages
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		var visible <-chan time.Time
		if at, found := q.nextVisible(now); found {
			visible = time.After(at.Sub(now))
		}
		s.mu.Unlock()
		select {
		case <-changed:
		case <-visible:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (in *receiveInput) wanted(attributes map[string]Attribute) map[string]Attribute {
	wanted := maps.Clone(attributes)
	maps.DeleteFunc(wanted, func(name string, _ Attribute) bool {
		return !slices.ContainsFunc(in.MessageAttributeNames, func(asked string) bool {
			prefix, wildcard := strings.CutSuffix(asked, ".*")
			return asked == "All" || asked == name || wildcard && strings.HasPrefix(name, prefix)
		})
	})
	return wanted
}

func (m Message) systemAttributes() map[string]string {
	all := map[string]string{
		"SenderId":                         m.SenderID,
		"SentTimestamp":                    strconv.FormatInt(m.Sent.UnixMilli(), 10),
		"ApproximateReceiveCount":          strconv.Itoa(m.Receives),
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(m.FirstReceived.UnixMilli(), 10),
	}
	if m.DeadLetterSource != "" {
		all["DeadLetterQueueSourceArn"] = m.DeadLetterSource
	}
	return all
}

type receiptInput struct {
	address
	ReceiptHandle string
}

// delete succeeds with an old receipt too, but then the message stays: SQS promises no more.
func (q *queue) delete(receipt string) error {
	m, err := q.redeem(receipt)
	if m != nil {
		q.remove(m)
	}
	return err
}

func (s *Service) deleteMessage(_ *http.Request, in *receiptInput) (out struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(in.address)
	if err != nil {
		return out, err
	}
	return out, q.delete(in.ReceiptHandle)
}

type deleteEntry struct {
	entryID
	ReceiptHandle string
}

func (s *Service) deleteMessageBatch(_ *http.Request, in *batchInput[deleteEntry]) (batchOutput, error) {
	return runBatch(s, in, func(q *queue, e deleteEntry) (sent, error) { return sent{}, q.delete(e.ReceiptHandle) })
}

type visibilityInput struct {
	receiptInput
	VisibilityTimeout int
}

func (s *Service) changeMessageVisibility(_ *http.Request, in *visibilityInput) (out struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.at(in.address)
	if err != nil {
		return out, err
	}
	m, err := q.redeem(in.ReceiptHandle)
	if err != nil {
		return out, err
	}
	now := time.Now()
	if m == nil || !m.VisibleAt.After(now) {
		return out, refusal("MessageNotInflight", "Message does not exist or is not available for visibility timeout change.")
	}
	visibility, err := seconds("VisibilityTimeout", &in.VisibilityTimeout, 0, maxVisibility-now.Sub(m.received))
	if err == nil {
		q.place(m, now.Add(visibility))
	}
	return out, err
}
