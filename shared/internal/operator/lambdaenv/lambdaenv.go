// Package lambdaenv reads a function's settings from its environment. It links no controller, so every function can use it.
package lambdaenv

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// callTimeout keeps one connection that hangs from using up the invocation. The SDK has none of its own.
const callTimeout = 45 * time.Second

// Load returns what a function starts from. If the settings are wrong, it logs why and exits.
func Load() (aws.Config, deployment.Deployment, *slog.Logger) {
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
	return httpclient.Wrap(cfg), d, log.With("deployment", d.Name)
}
