package worker

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
)

// deployEvent is what CloudFormation sends a custom resource, or Terraform an aws_lambda_invocation.
type deployEvent struct {
	cfn.Event
	Terraform struct{ Action string } `json:"tf"`
}

var terraformActions = map[string]cfn.RequestType{"create": cfn.RequestCreate, "update": cfn.RequestUpdate, "delete": cfn.RequestDelete}

// requestType is empty for an event that comes from neither.
func (e deployEvent) requestType() cfn.RequestType {
	if t, ok := terraformActions[e.Terraform.Action]; ok {
		return t
	}
	return e.RequestType
}

// answer runs a resource's function. Its outcome goes to the event's ResponseURL, or with none, is that of the invocation.
func answer(ctx context.Context, e deployEvent, resource cfn.CustomResourceFunction) error {
	event := e.Event
	event.RequestType = e.requestType()
	if event.RequestType == "" {
		return errors.New(`the event has neither RequestType nor tf.action; to run the teardown by hand, send {"RequestType": "Delete"}`)
	}
	// It stops in time to tell CloudFormation, which would otherwise wait an hour.
	inTime := func(ctx context.Context, event cfn.Event) (string, map[string]any, error) {
		deadline, _ := ctx.Deadline()
		ctx, cancel := context.WithDeadline(ctx, deadline.Add(-10*time.Second))
		defer cancel()
		return resource(ctx, event)
	}
	if event.ResponseURL == "" {
		_, _, err := inTime(ctx, event)
		return err
	}
	_, err := cfn.LambdaWrap(inTime)(ctx, event)
	return err
}
