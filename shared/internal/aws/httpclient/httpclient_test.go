package httpclient_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
)

// lateConn returns from the write that ends a request only once the SDK has begun to read the reply, as on a busy machine.
type lateConn struct {
	net.Conn
	reading <-chan struct{}
}

func (c lateConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if bytes.HasSuffix(p, []byte("}")) {
		<-c.reading
	}
	return n, err
}

// watchedClient tells when the body of a reply is read.
type watchedClient struct {
	http.Client
	onRead func()
}

func (c *watchedClient) Do(r *http.Request) (*http.Response, error) {
	reply, err := c.Client.Do(r)
	if err == nil {
		reply.Body = watchedBody{reply.Body, c.onRead}
	}
	return reply, err
}

type watchedBody struct {
	io.ReadCloser
	onRead func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.onRead()
	return b.ReadCloser.Read(p)
}

// deliveries sends one large message to a server whose reply overtakes the sender, and counts the copies that arrive.
func deliveries(t *testing.T, prepare func(aws.Config) aws.Config) int32 {
	var copies atomic.Int32
	reading, written := make(chan struct{}), make(chan error, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.(http.Flusher).Flush()
		if copies.Add(1) == 1 && <-written != nil {
			<-r.Context().Done() // the sender is about to hang up
			return
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return lateConn{conn, reading}, err
	}}
	defer transport.CloseIdleConnections()
	cfg := prepare(aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", ""),
		HTTPClient: &watchedClient{http.Client{Transport: transport}, sync.OnceFunc(func() { close(reading) })},
	})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(i httptrace.WroteRequestInfo) { written <- i.Err }})
	// The message is larger than net/http's buffer, so that its end is written before net/http looks for more.
	if _, err := sqs.NewFromConfig(cfg).SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &server.URL, MessageBody: new(strings.Repeat("x", 20_000))}); err != nil {
		t.Fatal(err)
	}
	return copies.Load()
}

func TestAReplyThatOvertakesItsRequestRepeatsNoCall(t *testing.T) {
	if n := deliveries(t, httpclient.Wrap); n != 1 {
		t.Errorf("the message arrived %d times", n)
	}
	if n := deliveries(t, func(cfg aws.Config) aws.Config { return cfg }); n != 2 {
		t.Errorf("without Wrap the message arrived %d times, not twice: if the SDK has been mended, delete this package", n)
	}
}
