package faultsim

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

// sabotage rewrites the bodies of calls and of their responses, so that the workers behave as if they had a bug.
type sabotage struct {
	request, response func(action string, body []byte) []byte
	// needs, if set, skips the seeds whose first deployment could not show the bug.
	needs func(*stack) bool
	// cluster stands between a worker and the API server.
	cluster func(http.RoundTripper) http.RoundTripper
}

// config is the cloud's own, without the cost of computing signatures that nobody checks.
func (w *world) config(caller string, intercept awssim.Interceptor) aws.Config {
	cfg := w.cloud.Config(caller, intercept)
	cfg.Credentials, cfg.HTTPClient = aws.AnonymousCredentials{}, client{cfg.HTTPClient, caller, w.sabotage}
	return cfg
}

type client struct {
	aws.HTTPClient
	caller string
	sabotage
}

func (c client) Do(r *http.Request) (*http.Response, error) {
	service := strings.Replace(strings.ToLower(awsmiddleware.GetServiceID(r.Context())), "eventbridge", "events", 1)
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+c.caller+"/20261201/"+awssim.Region+"/"+service+"/aws4_request")
	action := awsmiddleware.GetOperationName(r.Context())
	r.Body = rewritten(r.Body, action, c.request)
	response, err := c.HTTPClient.Do(r)
	if err == nil {
		response.Body = rewritten(response.Body, action, c.response)
	}
	return response, err
}

func rewritten(body io.ReadCloser, action string, rewrite func(string, []byte) []byte) io.ReadCloser {
	if body == nil || rewrite == nil {
		return body
	}
	return io.NopCloser(bytes.NewReader(rewrite(action, must(io.ReadAll(body)))))
}
