package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/aws/batch"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// scanVisibility is how long a pass hides the messages that it has read, should it crash before it makes them visible again.
const scanVisibility = 10 * time.Minute

// DeadLetter is a message in the dead-letter queue.
type DeadLetter struct {
	MessageOrigin
	Body   string
	Reason string
	// Queue is where the message was first sent, or empty if nothing says.
	Queue     deployment.Queue
	Forbidden bool
}

// Resendable reports whether the message may go back to its queue.
func (l DeadLetter) Resendable() bool { return !l.Forbidden && l.Queue != "" }

// CountDeadLetters returns about how many messages the dead-letter queue holds.
func (c *Client) CountDeadLetters(ctx context.Context) (int, error) {
	url, err := c.url(ctx, deployment.DeadQueue)
	if err != nil {
		return 0, err
	}
	out, err := c.sqs.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []sqstypes.QueueAttributeName{
		sqstypes.QueueAttributeNameApproximateNumberOfMessages, sqstypes.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}})
	if err != nil {
		return 0, fmt.Errorf("counting dead letters: %w", err)
	}
	total := 0
	for _, count := range out.Attributes {
		n, _ := strconv.Atoi(count)
		total += n
	}
	return total, nil
}

// ScanMode says what a pass over the dead-letter queue does with the messages.
type ScanMode int

// The modes.
const (
	ListOnly ScanMode = iota
	Resend
)

// ScanDeadLetters makes one pass over the dead-letter queue and returns its messages, without their bodies.
// With Resend it moves the resendable back to their queues, once each even if they come
// straight back. All that is left is visible again when it returns, after an error too.
func (c *Client) ScanDeadLetters(ctx context.Context, mode ScanMode) (letters []DeadLetter, err error) {
	url, err := c.url(ctx, deployment.DeadQueue)
	if err != nil {
		return nil, err
	}
	// A call that is cut short would hide messages and return no receipt handles to make them visible with.
	calls, cancel := context.WithTimeout(context.WithoutCancel(ctx), scanVisibility)
	defer cancel()
	held := map[string]*string{}
	defer func() { err = errors.Join(err, c.release(calls, url, held)) }()

	resent := map[[sha256.Size]byte]bool{}
	for start := time.Now(); time.Since(start) < scanVisibility/2 && ctx.Err() == nil; {
		out, err := c.sqs.ReceiveMessage(calls, &sqs.ReceiveMessageInput{
			QueueUrl: url, MaxNumberOfMessages: batch.MaxEntries, VisibilityTimeout: int32(scanVisibility / time.Second),
			WaitTimeSeconds:       1, // a short poll asks only some of SQS's servers
			MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{sqstypes.MessageSystemAttributeNameAll},
		})
		if err != nil {
			return letters, fmt.Errorf("reading dead letters: %w", err)
		}
		if len(out.Messages) == 0 {
			return letters, nil
		}
		var fresh []sqstypes.Message
		for _, m := range out.Messages {
			if held[*m.MessageId] == nil {
				fresh = append(fresh, m)
			}
			held[*m.MessageId] = m.ReceiptHandle
		}
		for _, m := range fresh {
			l := c.deadLetterOf(m)
			key := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", l.ID, l.Queue, l.Body))
			if resent[key] {
				continue
			}
			if mode == Resend && l.Resendable() {
				if err := c.resend(calls, l, url, m.ReceiptHandle); err != nil {
					return letters, err
				}
				resent[key] = true
				delete(held, *m.MessageId)
			}
			l.Body = ""
			letters = append(letters, l)
		}
	}
	return letters, cmp.Or(ctx.Err(), errors.New("the dead-letter queue is too long to be read at once: run it again"))
}

func (c *Client) deadLetterOf(m sqstypes.Message) DeadLetter {
	attributes := map[string]string{}
	for name, a := range m.MessageAttributes {
		attributes[name] = aws.ToString(a.StringValue)
	}
	l := DeadLetter{MessageOrigin: OriginOf(*m.MessageId, m.Attributes, attributes), Body: aws.ToString(m.Body), Forbidden: attributes[ForbiddenAttribute] != ""}
	var origin string
	switch source := m.Attributes[string(sqstypes.MessageSystemAttributeNameDeadLetterQueueSourceArn)]; {
	case source != "":
		// SQS moved it, so its attributes are still its sender's, who must not get to choose a stronger queue.
		origin, l.Reason = source, "every delivery failed: the function's log says why"
	case attributes[QueueAttribute] != "":
		origin, l.Reason = ":"+c.deployment.QueueName(deployment.Queue(attributes[QueueAttribute])), attributes[ReasonAttribute]
	case attributes["TARGET_ARN"] != "":
		origin, l.Reason = attributes["TARGET_ARN"], "EventBridge could not deliver it: "+attributes["ERROR_CODE"]+": "+attributes["ERROR_MESSAGE"]
	}
	for _, q := range []deployment.Queue{deployment.NodeClassQueue, deployment.CapacityQueue, deployment.InstanceQueue, deployment.PodsQueue, deployment.GitHubQueue} {
		if strings.HasSuffix(origin, ":"+c.deployment.QueueName(q)) {
			l.Queue = q
		}
	}
	return l
}

// resend deletes the dead letter last, so that a failure can repeat a message and never lose one.
func (c *Client) resend(ctx context.Context, l DeadLetter, dead, handle *string) error {
	if _, err := c.Send(ctx, l.Queue, Message{Body: l.Body, Attributes: l.Attributes()}); err != nil {
		return err
	}
	if _, err := c.sqs.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: dead, ReceiptHandle: handle}); err != nil {
		return fmt.Errorf("removing dead letter %s, which has been sent again: %w", l.ID, err)
	}
	return nil
}

func (c *Client) release(ctx context.Context, dead *string, held map[string]*string) error {
	var calls errgroup.Group
	calls.SetLimit(batch.MaxEntries)
	for _, handle := range held {
		calls.Go(func() error {
			_, err := c.sqs.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{QueueUrl: dead, ReceiptHandle: handle})
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return fmt.Errorf("some dead letters stay hidden for up to %s: %w", scanVisibility, err)
	}
	return nil
}
