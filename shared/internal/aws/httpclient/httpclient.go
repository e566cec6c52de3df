// Package httpclient keeps the AWS SDK from repeating a call that has succeeded.
package httpclient

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// Wrap returns a configuration whose HTTP client hides the WriteTo of the SDK's request bodies.
//
// The SDK closes a request's body as soon as the reply's headers come. If net/http has yet to look for that body's end,
// WriteTo then fails, and net/http closes the connection under the reply. The SDK retries, so a message
// is sent twice, or a conditional write fails against itself. Read reports the end, as it should.
func Wrap(cfg aws.Config) aws.Config {
	if cfg.HTTPClient == nil {
		cfg.HTTPClient = awshttp.NewBuildableClient()
	}
	cfg.HTTPClient = plainBodies{cfg.HTTPClient}
	return cfg
}

type plainBodies struct{ aws.HTTPClient }

func (c plainBodies) Do(r *http.Request) (*http.Response, error) {
	if _, ok := r.Body.(io.WriterTo); ok && r.Body != http.NoBody {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.HTTPClient.Do(r)
}
