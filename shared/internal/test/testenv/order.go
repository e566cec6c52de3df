package testenv

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// MaxOrderingDelay is the most that Repeatable adds to a call.
const MaxOrderingDelay = time.Millisecond

// Repeatable makes every run of a test the same. Calls that overlap would otherwise be served in any order, and
// their instance ids and pod names decide ties between plans. So each call first waits for a time that only it has.
// The fake clock moves only once all goroutines are at rest, so one runs at a time.
func Repeatable() Option { return func(s *settings) { s.repeatable = true } }

var (
	sortKey      = regexp.MustCompile(`"sk":{"S":"([^"]*)"`)
	clientToken  = regexp.MustCompile(`ClientToken=[^&]*`)
	nameOrFilter = regexp.MustCompile(`(LaunchTemplateName|Value\.1)=[^&]*`)
)

// Identity tells a call from those that overlap it. It is the same in every run, which a body is not: the SDK writes maps in any order, and draws tokens.
func Identity(c awssim.Call) string {
	switch {
	case c.Service == "dynamodb":
		return c.Action + string(sortKey.Find(c.Body))
	case c.Service == kubesim.Service:
		return c.Action + string(c.Body)
	case c.Action == "CreateFleet" && !bytes.Contains(c.Body, []byte("DryRun=true")):
		return c.Action + string(clientToken.Find(c.Body))
	default:
		return c.Action + string(bytes.Join(nameOrFilter.FindAll(c.Body, -1), nil))
	}
}

// inOrder delays a call, and each read of a watch that stays open beside the test.
func inOrder(ctx context.Context, call awssim.Call, serve func() *http.Response) func() *http.Response {
	delay := 1 + time.Duration(crc32.ChecksumIEEE([]byte(call.Caller+call.Path+Identity(call))))%MaxOrderingDelay
	return func() *http.Response {
		time.Sleep(delay)
		response := serve()
		if call.Caller == watcher && strings.HasPrefix(call.Action, "watch ") {
			response.Body = DelayReads(ctx, response.Body, delay/100+1)
		}
		return response
	}
}

// DelayReads returns a body whose reads each take a time, or fail once ctx ends.
func DelayReads(ctx context.Context, body io.ReadCloser, delay time.Duration) io.ReadCloser {
	return delayedReader{body, ctx, delay}
}

type delayedReader struct {
	io.ReadCloser
	ctx   context.Context
	delay time.Duration
}

func (r delayedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	select {
	case <-time.After(r.delay):
		return n, err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
