// Package podsworker holds the entry points of the two Lambda functions that a deployment has with pods on.
// They are apart from package worker so that the other functions link no Kubernetes client.
package podsworker

import (
	"context"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/operator/lambdaenv"
	"github.com/fleetwright/fleetwright/shared/internal/operator/podsoperator"
)

// Pods serves the pods queue.
func Pods() {
	cfg, d, log := lambdaenv.Load()
	lambda.Start(podsoperator.NewWorker(cfg, d, operator.Options{Log: log, Metrics: os.Stdout}, nil).Handle)
}

// Watcher serves the watcher's schedule. The input {"watchSeconds": 5} cuts an invocation short, for a trial by hand.
func Watcher() {
	cfg, d, log := lambdaenv.Load()
	w := podsoperator.NewWatcher(cfg, d, operator.Options{Log: log}, nil)
	type input struct {
		WatchSeconds int `json:"watchSeconds"`
	}
	lambda.Start(func(ctx context.Context, in input) {
		if in.WatchSeconds > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(in.WatchSeconds)*time.Second)
			defer cancel()
		}
		w.Run(ctx)
	})
}
