// Package worker holds the entry points of Fleetwright's Lambda functions. Each
// finds its deployment from FLEETWRIGHT_NAME, FLEETWRIGHT_CLUSTER and the SDK's
// usual settings, serves invocations, and does not return.
package worker

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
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

// callTimeout keeps one connection that hangs from using up the invocation. The SDK has none of its own.
const callTimeout = 45 * time.Second

func load() *operator.Operator {
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil))
	cfg, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)))
	d := deployment.FromEnv(os.Getenv, cfg.Region)
	if err == nil {
		err = deployment.CheckName(d.Name)
	}
	if err != nil {
		log.Error("cannot start", "error", err)
		os.Exit(1)
	}
	cfg.HTTPClient = plainBodies{cfg.HTTPClient}
	return operator.New(cfg, d, operator.Options{Log: log.With("deployment", d.Name), Metrics: os.Stdout})
}

// plainBodies hides the WriteTo of the SDK's request bodies. If a reply comes before net/http has
// looked for the body's end, that method fails, and net/http closes the connection under the reply.
type plainBodies struct{ aws.HTTPClient }

func (c plainBodies) Do(r *http.Request) (*http.Response, error) {
	if _, ok := r.Body.(io.WriterTo); ok && r.Body != http.NoBody {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.HTTPClient.Do(r)
}
