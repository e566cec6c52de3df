// Package eventbus puts events on a deployment's EventBridge bus.
package eventbus

import (
	"context"
	"fmt"
	"slices"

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

// Refusal is an event that the bus will never take.
type Refusal struct {
	Event  api.Event
	Reason string
}

// maxEventBytes is the smaller of the limits that AWS documents for an entry.
const maxEventBytes = 256 << 10

// permanent lists the errors of an entry that sending it again cannot mend.
var permanent = []string{"MalformedDetail", "InvalidArgument"}

func sizeOf(e api.Event) int {
	const envelope = 100 // the time, source and detail-type
	return len(e.Detail) + envelope
}

// Publish puts events on the bus, in order, and returns those that can never be put. After an error some may have been put.
func (c *Client) Publish(ctx context.Context, events []api.Event) (refused []Refusal, _ error) {
	for _, entries := range batch.Split(events, sizeOf) {
		if size := sizeOf(entries[0]); size > maxEventBytes { // it is alone in its batch
			refused = append(refused, Refusal{entries[0], fmt.Sprintf("it has %d bytes, and the bus takes %d", size, maxEventBytes)})
			continue
		}
		in := &eventbridge.PutEventsInput{}
		for _, e := range entries {
			in.Entries = append(in.Entries, types.PutEventsRequestEntry{
				EventBusName: aws.String(c.name), Source: aws.String(api.EventSource),
				DetailType: aws.String(string(e.Type)), Detail: aws.String(string(e.Detail)), Time: &e.Time,
			})
		}
		out, err := c.events.PutEvents(ctx, in)
		if err != nil {
			return refused, fmt.Errorf("putting events on bus %s: %w", c.name, err)
		}
		for i, entry := range out.Entries {
			switch code, message := aws.ToString(entry.ErrorCode), aws.ToString(entry.ErrorMessage); {
			case slices.Contains(permanent, code):
				refused = append(refused, Refusal{entries[i], code + ": " + message})
			case code != "":
				return refused, fmt.Errorf("putting an event on bus %s: %s: %s", c.name, code, message)
			}
		}
	}
	return refused, nil
}
