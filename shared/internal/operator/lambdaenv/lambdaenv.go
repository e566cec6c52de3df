// Package lambdaenv reads a function's settings from its environment. It links no controller, so every function can use it.
package lambdaenv

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// callTimeout keeps one connection that hangs from using up the invocation. The SDK has none of its own.
const callTimeout = 45 * time.Second

// limitMemory has the garbage collector keep a third of the function's memory spare. Left alone, it lets the heap grow to twice what is in use.
func limitMemory() {
	if megabytes, err := strconv.ParseInt(os.Getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"), 10, 64); err == nil {
		debug.SetMemoryLimit(megabytes << 20 * 6 / 10)
	}
}

// Load returns what a function starts from. If the settings are wrong, it logs why and exits.
func Load() (aws.Config, deployment.Deployment, *slog.Logger) {
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil))
	limitMemory()
	cfg, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)))
	d := deployment.FromEnv(os.Getenv, cfg.Region)
	if err == nil {
		err = deployment.CheckName(d.Name)
	}
	if err != nil {
		log.Error("cannot start", "error", err)
		os.Exit(1)
	}
	return httpclient.Wrap(cfg), d, log.With("deployment", d.Name)
}
