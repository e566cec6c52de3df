package doctor

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (e *experiment) ec2Events(ctx context.Context) Result {
	request, err := e.storedRequest(ctx)
	switch {
	case err != nil:
		return unchecked("dynamodb:BatchGetItem", err)
	case len(request.StateEvents) == 0:
		return outcome(Fail, "none of EC2's events about %s reached the workers, so Spot warnings will not either", e.machine.ID).
			fix("enable the rule %s-state-changes on the default bus, and check the instance queue's policy", e.deployment.Prefix())
	}
	return outcome(OK, "the workers received %v", request.StateEvents)
}

// busOut waits for the machine's events to leave the outbox, which they do once EventBridge has accepted them from the workers' roles.
func (e *experiment) busOut(ctx context.Context) Result {
	var batches []string
	for batch, err := range e.store.EventBatches(ctx, e.launch.Created.Add(-visibleWithin).UTC().Format(store.SortableTime)) {
		if err != nil {
			return unchecked("dynamodb:Query", err)
		}
		if slices.ContainsFunc(batch.Events, func(event api.Event) bool { return event.Name == e.machine.ID }) {
			batches = append(batches, batch.ID)
		}
	}
	if len(batches) == 0 {
		return outcome(Fail, "the workers stored no event about %s", e.machine.ID).fix("report this")
	}
	var unsent bool
	err := within(ctx, visibleWithin, func() (bool, error) {
		var entries []state.Record
		for _, id := range batches {
			entries = append(entries, &state.OutboxEntry{Batch: id})
		}
		err := e.store.Fill(ctx, entries...)
		unsent = slices.ContainsFunc(entries, func(entry state.Record) bool { return entry.Stored().Version > 0 })
		return !unsent, err
	})
	switch {
	case err != nil:
		return unchecked("dynamodb:BatchGetItem", err)
	case unsent:
		return outcome(Fail, "the workers could not put the events about %s on the bus", e.machine.ID).
			fix("read the log /aws/lambda/%s, and check service control policies for events:PutEvents", e.deployment.FunctionName("capacity"))
	}
	return outcome(OK, "EventBridge accepted the workers' events about %s", e.machine.ID)
}

// busIn deletes the request through the bus, which tests the deployment's rule and the queue's policy.
func (e *experiment) busIn(ctx context.Context) Result {
	detail, err := json.Marshal(&api.Delete{TypeMeta: api.TypeMeta{APIVersion: api.KindDelete.APIVersion(), Kind: api.KindDelete}, Target: e.request.Ref()})
	if err != nil {
		return unchecked("events:PutEvents", err)
	}
	out, err := eventbridge.NewFromConfig(e.config).PutEvents(ctx, &eventbridge.PutEventsInput{Entries: []types.PutEventsRequestEntry{{
		EventBusName: new(e.deployment.Prefix()), Source: new("fleetwright.doctor"), DetailType: new(string(api.SendCapacity)), Detail: new(string(detail)),
	}}})
	if err != nil {
		return unchecked("events:PutEvents", err)
	}
	if out.FailedEntryCount > 0 {
		return outcome(Warn, "not checked: EventBridge refused the event with %s", aws.ToString(out.Entries[0].ErrorCode)).fix("try again")
	}
	var deleted bool
	err = within(ctx, visibleWithin, func() (bool, error) {
		request, err := e.storedRequest(ctx)
		deleted = request != nil && request.Deleting()
		return deleted, err
	})
	switch {
	case err != nil:
		return unchecked("dynamodb:BatchGetItem", err)
	case !deleted:
		return outcome(Fail, "a Delete that was put on the bus did not reach the workers").
			fix("enable the rule %s-capacity-events on the deployment's bus, and check the capacity queue's policy", e.deployment.Prefix())
	}
	return outcome(OK, "a Delete that was put on the bus reached the workers")
}
