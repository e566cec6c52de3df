// Package lambdaenv reads a function's settings from its environment. It links no controller, so every function can use it.
package lambdaenv

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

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
	cfg.HTTPClient = plainBodies{cfg.HTTPClient}
	return cfg, d, log.With("deployment", d.Name)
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
