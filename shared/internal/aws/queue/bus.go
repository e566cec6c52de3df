// Package queue sends to a deployment's queues and its event bus.
package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

const (
	maxEntries      = 10
	maxMessageBytes = 1 << 20
	// maxBatchBytes is under the smallest limit that AWS documents for a batch of either service.
	maxBatchBytes = 250_000
)

// Client is one deployment's queues and event bus.
type Client struct {
	sqs        *sqs.Client
	events     *eventbridge.Client
	deployment deployment.Deployment
	urls       sync.Map // deployment.Queue to *string
}

// New returns the bus of a deployment. It makes no call.
func New(cfg aws.Config, d deployment.Deployment) *Client {
	return &Client{sqs: sqs.NewFromConfig(cfg), events: eventbridge.NewFromConfig(cfg), deployment: d}
}

// Message is one message to send.
type Message struct {
	Body       string
	Delay      time.Duration
	Attributes map[string]string
}

// Send sends messages to a queue and returns their ids. After an error some may have been sent.
func (b *Client) Send(ctx context.Context, q deployment.Queue, messages ...Message) ([]string, error) {
	url, err := b.url(ctx, q)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, batch := range batches(messages, Message.size) {
		in := &sqs.SendMessageBatchInput{QueueUrl: url}
		for i, m := range batch {
			in.Entries = append(in.Entries, m.entry(i))
		}
		out, err := b.sqs.SendMessageBatch(ctx, in)
		if err == nil && len(out.Failed) > 0 {
			err = errors.New(aws.ToString(out.Failed[0].Code) + ": " + aws.ToString(out.Failed[0].Message))
		}
		if err != nil {
			return ids, fmt.Errorf("sending to queue %s: %w", b.deployment.QueueName(q), err)
		}
		slices.SortFunc(out.Successful, func(x, y sqstypes.SendMessageBatchResultEntry) int { return int((*x.Id)[0]) - int((*y.Id)[0]) })
		for _, sent := range out.Successful {
			ids = append(ids, aws.ToString(sent.MessageId))
		}
	}
	return ids, nil
}

func (m Message) size() int {
	size := len(m.Body)
	for name, value := range m.Attributes {
		size += len(name) + len("String") + len(value)
	}
	return size
}

func (m Message) entry(index int) sqstypes.SendMessageBatchRequestEntry {
	e := sqstypes.SendMessageBatchRequestEntry{
		Id: aws.String(strconv.Itoa(index)), MessageBody: &m.Body, DelaySeconds: int32(m.Delay / time.Second),
	}
	for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
		if value := m.Attributes[name]; value != "" { // SQS refuses an empty one
			if e.MessageAttributes == nil {
				e.MessageAttributes = map[string]sqstypes.MessageAttributeValue{}
			}
			e.MessageAttributes[name] = sqstypes.MessageAttributeValue{DataType: aws.String("String"), StringValue: &value}
		}
	}
	return e
}

// Redeliver has a received message delivered again after a delay, and not after the whole visibility timeout.
func (b *Client) Redeliver(ctx context.Context, q deployment.Queue, receipt string, delay time.Duration) error {
	url, err := b.url(ctx, q)
	if err == nil {
		_, err = b.sqs.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
			QueueUrl: url, ReceiptHandle: &receipt, VisibilityTimeout: int32(delay / time.Second),
		})
	}
	return err
}

// Publish puts events on the bus, in order. After an error some may have been put.
func (b *Client) Publish(ctx context.Context, events []api.Event) error {
	const envelope = 100 // the time, source and detail-type
	for _, batch := range batches(events, func(e api.Event) int { return len(e.Detail) + envelope }) {
		in := &eventbridge.PutEventsInput{}
		for _, e := range batch {
			in.Entries = append(in.Entries, eventtypes.PutEventsRequestEntry{
				EventBusName: aws.String(b.deployment.Prefix()), Source: aws.String(api.EventSource),
				DetailType: aws.String(string(e.Type)), Detail: aws.String(string(e.Detail)), Time: &e.Time,
			})
		}
		out, err := b.events.PutEvents(ctx, in)
		if err != nil {
			return fmt.Errorf("putting events on bus %s: %w", b.deployment.Prefix(), err)
		}
		for _, entry := range out.Entries {
			if aws.ToString(entry.ErrorCode) != "" {
				return fmt.Errorf("putting an event on bus %s: %s: %s", b.deployment.Prefix(), *entry.ErrorCode, aws.ToString(entry.ErrorMessage))
			}
		}
	}
	return nil
}

func (b *Client) url(ctx context.Context, q deployment.Queue) (*string, error) {
	if url, ok := b.urls.Load(q); ok {
		return url.(*string), nil
	}
	out, err := b.sqs.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: aws.String(b.deployment.QueueName(q))})
	if err != nil {
		return nil, fmt.Errorf("finding queue %s: %w", b.deployment.QueueName(q), err)
	}
	b.urls.Store(q, out.QueueUrl)
	return out.QueueUrl, nil
}

func batches[T any](all []T, size func(T) int) [][]T {
	var out [][]T
	bytes := 0
	for _, v := range all {
		if last := len(out) - 1; last < 0 || len(out[last]) == maxEntries || bytes+size(v) > maxBatchBytes {
			out, bytes = append(out, nil), 0
		}
		out[len(out)-1], bytes = append(out[len(out)-1], v), bytes+size(v)
	}
	return out
}
