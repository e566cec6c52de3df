// Package queue sends to a deployment's SQS queues, and reads its dead-letter queue.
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
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/fleetwright/fleetwright/shared/internal/aws/batch"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// maxMessageBytes is SQS's limit.
const maxMessageBytes = 1 << 20

// Client is one deployment's queues.
type Client struct {
	sqs        *sqs.Client
	deployment deployment.Deployment
	urls       sync.Map // deployment.Queue to *string
}

// New returns the queues of a deployment. It makes no call.
func New(cfg aws.Config, d deployment.Deployment) *Client {
	return &Client{sqs: sqs.NewFromConfig(cfg), deployment: d}
}

// Message is one message to send.
type Message struct {
	Body       string
	Delay      time.Duration
	Attributes map[string]string
}

// Send sends messages to a queue and returns their ids. After an error some may have been sent.
func (c *Client) Send(ctx context.Context, q deployment.Queue, messages ...Message) ([]string, error) {
	url, err := c.url(ctx, q)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, entries := range batch.Split(messages, Message.size) {
		in := &sqs.SendMessageBatchInput{QueueUrl: url}
		for i, m := range entries {
			in.Entries = append(in.Entries, m.entry(i))
		}
		out, err := c.sqs.SendMessageBatch(ctx, in)
		if err == nil && len(out.Failed) > 0 {
			err = errors.New(aws.ToString(out.Failed[0].Code) + ": " + aws.ToString(out.Failed[0].Message))
		}
		if err != nil {
			return ids, fmt.Errorf("sending to queue %s: %w", c.deployment.QueueName(q), err)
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
func (c *Client) Redeliver(ctx context.Context, q deployment.Queue, receipt string, delay time.Duration) error {
	url, err := c.url(ctx, q)
	if err == nil {
		_, err = c.sqs.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
			QueueUrl: url, ReceiptHandle: &receipt, VisibilityTimeout: int32(delay / time.Second),
		})
	}
	return err
}

func (c *Client) url(ctx context.Context, q deployment.Queue) (*string, error) {
	if url, ok := c.urls.Load(q); ok {
		return url.(*string), nil
	}
	out, err := c.sqs.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: aws.String(c.deployment.QueueName(q))})
	if err != nil {
		return nil, fmt.Errorf("finding queue %s: %w", c.deployment.QueueName(q), err)
	}
	c.urls.Store(q, out.QueueUrl)
	return out.QueueUrl, nil
}
