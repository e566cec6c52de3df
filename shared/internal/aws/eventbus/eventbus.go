// Package eventbus puts events on a deployment's EventBridge bus.
package eventbus

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/batch"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Client is one deployment's bus.
type Client struct {
	events *eventbridge.Client
	name   string
}

// New returns the bus of a deployment. It makes no call.
func New(cfg aws.Config, d deployment.Deployment) *Client {
	return &Client{events: eventbridge.NewFromConfig(cfg), name: d.Prefix()}
}

// Publish puts events on the bus, in order. After an error some may have been put.
func (c *Client) Publish(ctx context.Context, events []api.Event) error {
	const envelope = 100 // the time, source and detail-type
	for _, entries := range batch.Split(events, func(e api.Event) int { return len(e.Detail) + envelope }) {
		in := &eventbridge.PutEventsInput{}
		for _, e := range entries {
			in.Entries = append(in.Entries, types.PutEventsRequestEntry{
				EventBusName: aws.String(c.name), Source: aws.String(api.EventSource),
				DetailType: aws.String(string(e.Type)), Detail: aws.String(string(e.Detail)), Time: &e.Time,
			})
		}
		out, err := c.events.PutEvents(ctx, in)
		if err != nil {
			return fmt.Errorf("putting events on bus %s: %w", c.name, err)
		}
		for _, entry := range out.Entries {
			if aws.ToString(entry.ErrorCode) != "" {
				return fmt.Errorf("putting an event on bus %s: %s: %s", c.name, *entry.ErrorCode, aws.ToString(entry.ErrorMessage))
			}
		}
	}
	return nil
}
