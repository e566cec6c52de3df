// Package worker holds the entry points of Fleetwright's Lambda functions. Each
// finds its deployment from FLEETWRIGHT_NAME, FLEETWRIGHT_CLUSTER and the SDK's
// usual settings, serves invocations, and does not return.
package worker

import (
	"context"
	"os"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/operator/lambdaenv"
)

// NodeClass serves the nodeclass queue.
func NodeClass() { lambda.Start(load().NodeClass) }

// Capacity serves the capacity queue.
func Capacity() { lambda.Start(load().Capacity) }

// Instance serves the instance queue.
func Instance() { lambda.Start(load().Instance) }

// Sweep serves the sweep's schedule.
func Sweep() { lambda.Start(load().Sweep) }

// Catalog serves the catalog's schedules, and CloudFormation or Terraform at deploy.
func Catalog() {
	op := load()
	type input struct {
		deployEvent
		Retry bool `json:"retry"`
	}
	lambda.Start(func(ctx context.Context, in input) error {
		switch {
		case in.requestType() != "":
			return answer(ctx, in.deployEvent, op.FirstCatalog)
		case in.Retry:
			return op.RetryCatalog(ctx)
		}
		return op.Catalog(ctx)
	})
}

// Teardown serves CloudFormation or Terraform when the deployment is destroyed.
func Teardown() {
	op := load()
	lambda.Start(func(ctx context.Context, event deployEvent) error { return answer(ctx, event, op.Teardown) })
}

func load() *operator.Operator {
	cfg, d, log := lambdaenv.Load()
	return operator.New(cfg, d, operator.Options{Log: log, Metrics: os.Stdout})
}
