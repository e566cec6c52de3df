// Package actions holds the entry points of the two Lambda functions that serve GitHub Actions.
// They are apart from package worker so that no other function links a GitHub client. Neither returns.
package actions

import (
	"context"
	"os"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/fleetwright/fleetwright/shared/internal/operator/actions"
	"github.com/fleetwright/fleetwright/shared/internal/operator/lambdaenv"
)

// Webhook serves the function URL that GitHub sends its events to.
func Webhook() {
	cfg, d, log := lambdaenv.Load()
	webhook := actions.NewWebhook(cfg, d, actions.Options{Log: log})
	lambda.Start(func(ctx context.Context, r events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
		return webhook.Handle(ctx, r), nil
	})
}

// GitHub serves the github queue, and its schedule.
func GitHub() {
	cfg, d, log := lambdaenv.Load()
	lambda.Start(actions.NewWorker(cfg, d, actions.Options{Log: log, Metrics: os.Stdout}).Invoke)
}
