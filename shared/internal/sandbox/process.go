package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/operator/actions"
	"github.com/fleetwright/fleetwright/shared/internal/operator/podsoperator"
)

// ErrPanic marks the error of an invocation whose handler panicked.
var ErrPanic = errors.New("handler panicked")

// Process stands in for one Lambda execution environment. It runs one function, one
// invocation at a time, and keeps its memory between them unless one panics or is cut short.
type Process struct {
	Function   deployment.Function
	Config     aws.Config
	Deployment deployment.Deployment
	Options    operator.Options
	// Cluster reaches the cluster's endpoint. Nil is the network.
	Cluster http.RoundTripper
	// GitHub is how the github function reaches it. Nil is the network.
	GitHub http.RoundTripper

	op     *operator.Operator // nil while cold
	pods   *podsoperator.Worker
	github *actions.Worker
}

// Function returns the function of that name, and panics if there is none.
func Function(name string) deployment.Function {
	for _, f := range deployment.Functions(deployment.Features()...) {
		if f.Name == name {
			return f
		}
	}
	panic("sandbox: no function " + name)
}

// Handle invokes a function that a queue feeds.
func (p *Process) Handle(ctx context.Context, event events.SQSEvent) (response events.SQSEventResponse, err error) {
	err = p.invoke(ctx, func(ctx context.Context) (err error) {
		switch p.Function.Queue {
		case deployment.PodsQueue:
			response, err = p.pods.Handle(ctx, event)
		case deployment.NodeClassQueue:
			response, err = p.op.NodeClass(ctx, event)
		case deployment.CapacityQueue:
			response, err = p.op.Capacity(ctx, event)
		case deployment.InstanceQueue:
			response, err = p.op.Instance(ctx, event)
		case deployment.GitHubQueue:
			response, err = p.github.Invoke(ctx, event)
		default:
			err = fmt.Errorf("function %s has no queue", p.Function.Name)
		}
		return err
	})
	return response, err
}

// Run invokes a function that no queue feeds.
func (p *Process) Run(ctx context.Context) error {
	return p.invoke(ctx, func(ctx context.Context) error {
		switch p.Function.Name {
		case "watcher":
			podsoperator.NewWatcher(p.Config, p.Deployment, p.Options, p.Cluster).Run(ctx)
			return nil
		case "sweep":
			return p.op.Sweep(ctx)
		case "catalog":
			return p.op.Catalog(ctx)
		case "github":
			_, err := p.github.Invoke(ctx, events.SQSEvent{})
			return err
		case "teardown":
			_, _, err := p.op.Teardown(ctx, cfn.Event{RequestType: cfn.RequestDelete})
			return err
		}
		return fmt.Errorf("function %s has no schedule", p.Function.Name)
	})
}

func (p *Process) invoke(ctx context.Context, handler func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Function.Timeout)
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			p.op, err = nil, fmt.Errorf("%w: %v\n%s", ErrPanic, value, debug.Stack())
		} else if ctx.Err() != nil { // Lambda would have killed it, so its answer does not count
			p.op, err = nil, context.Cause(ctx)
		}
	}()
	if p.op == nil && p.Function.Queue == deployment.PodsQueue {
		p.pods = podsoperator.NewWorker(p.Config, p.Deployment, p.Options, p.Cluster)
	}
	if p.op == nil && p.Function.Queue == deployment.GitHubQueue {
		p.github = actions.NewWorker(p.Config, p.Deployment, actions.Options{Log: p.Options.Log, Random: p.Options.Random, Metrics: p.Options.Metrics, Transport: p.GitHub})
	}
	if p.op == nil {
		p.op = operator.New(p.Config, p.Deployment, p.Options)
	}
	return handler(ctx)
}
