package awssim

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Call is one attempt at an AWS call. Service is the signing name, such as "ec2", "dynamodb" or "events".
type Call struct {
	Caller, Service, Action string
	// Path is the URL's, by which EKS names a resource.
	Path string
	Body []byte
}

// Interceptor stands between a client and the cloud. The call takes effect only if it calls serve,
// and an error from it is a broken connection. So it can count, delay, refuse, or lose a reply.
type Interceptor func(ctx context.Context, call Call, serve func() *http.Response) (*http.Response, error)

// Config returns settings with which real SDK clients reach the cloud, with no socket.
// The caller is their access key. A nil intercept just serves.
func (c *Cloud) Config(caller string, intercept Interceptor) aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String("http://awssim.invalid"),
		HTTPClient:   transport{c, intercept},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: caller, SecretAccessKey: "simulated"}, nil
		}),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.Backoff = retry.BackoffDelayerFunc(meanBackoff) })
		},
	}
}

// meanBackoff is the SDK's backoff without its jitter, which no seed could replay.
func meanBackoff(attempt int, _ error) (time.Duration, error) {
	return min(time.Second<<min(attempt, 8)/2, retry.DefaultMaxBackoff), nil
}

type transport struct {
	cloud     *Cloud
	intercept Interceptor
}

func (t transport) Do(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	call := Call{Action: awsmiddleware.GetOperationName(ctx), Path: r.URL.Path}
	call.Caller, call.Service = wire.Credential(r)
	if r.Body != nil {
		var err error
		if call.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	serve := func() *http.Response {
		arrived := r.Clone(ctx)
		arrived.Host, arrived.Body = r.URL.Host, io.NopCloser(bytes.NewReader(call.Body))
		w := httptest.NewRecorder()
		t.cloud.ServeHTTP(w, arrived)
		return w.Result()
	}
	var response *http.Response
	var err error
	if t.intercept == nil {
		response = serve()
	} else if response, err = t.intercept(ctx, call, serve); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		response.Body.Close()
		return nil, err // the caller stopped waiting, whatever the call did
	}
	return response, nil
}
