// Package webhook takes GitHub's events off the internet: it checks each one's signature, and queues what the worker needs of it.
package webhook

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// MaxBytes is the largest body that is read. A job's event has about 10 KB, and 200 bytes for each step.
const MaxBytes = 1 << 20

// Controller serves one request at a time.
type Controller struct {
	Secret *parameters.Cached
	Queues *queue.Client
	Log    *slog.Logger
}

// Handle answers one delivery. GitHub shows the answer under the app's recent deliveries.
func (c *Controller) Handle(ctx context.Context, r events.LambdaFunctionURLRequest) events.LambdaFunctionURLResponse {
	if r.RequestContext.HTTP.Method != http.MethodPost {
		return answer(http.StatusMethodNotAllowed, "this URL takes GitHub's webhooks, by POST")
	}
	body, fits := bodyOf(r)
	if !fits {
		return answer(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", MaxBytes))
	}
	secret, err := c.Secret.Get(ctx)
	switch {
	case errors.Is(err, parameters.ErrNotFound):
		return answer(http.StatusServiceUnavailable, "there is no webhook secret yet: run `fleetwright github setup`")
	case err != nil:
		return c.fail(ctx, err)
	case !github.Signed(body, r.Headers["x-hub-signature-256"], secret.Value):
		return answer(http.StatusUnauthorized, "X-Hub-Signature-256 is not the body's signature under the webhook secret")
	case r.Headers["x-github-event"] != github.JobEvent:
		return answer(http.StatusOK, "ignored: only "+github.JobEvent+" is read")
	}
	report, err := github.ReadJobEvent(body)
	switch {
	case errors.Is(err, github.ErrNotOurs):
		return answer(http.StatusOK, "ignored: "+err.Error())
	case err != nil:
		return answer(http.StatusBadRequest, err.Error())
	}
	if err := c.enqueue(ctx, report); err != nil {
		return c.fail(ctx, err)
	}
	return answer(http.StatusAccepted, "queued")
}

// bodyOf returns what GitHub signed. What is not valid base64 then fails the signature.
func bodyOf(r events.LambdaFunctionURLRequest) (body []byte, fits bool) {
	if len(r.Body) > base64.StdEncoding.EncodedLen(MaxBytes) {
		return nil, false
	}
	body = []byte(r.Body)
	if r.IsBase64Encoded {
		body, _ = base64.StdEncoding.DecodeString(r.Body)
	}
	return body, len(body) <= MaxBytes
}

func (c *Controller) enqueue(ctx context.Context, report state.JobReport) error {
	body, err := json.Marshal(state.GitHubMessage{Job: &report})
	if err == nil {
		_, err = c.Queues.Send(ctx, deployment.GitHubQueue, queue.Message{Body: string(body)})
	}
	return err
}

// fail keeps the cause from the caller, who may be anyone. The worker finds the event among GitHub's failed deliveries.
func (c *Controller) fail(ctx context.Context, err error) events.LambdaFunctionURLResponse {
	c.Log.ErrorContext(ctx, "webhook not queued", "error", err)
	return answer(http.StatusInternalServerError, "not queued: read the webhook function's log")
}

func answer(status int, text string) events.LambdaFunctionURLResponse {
	return events.LambdaFunctionURLResponse{StatusCode: status, Headers: map[string]string{"Content-Type": "text/plain; charset=utf-8"}, Body: text + "\n"}
}
