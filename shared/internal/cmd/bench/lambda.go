package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// lambda is one execution environment: a function's binary, and as much of Lambda's runtime API as it uses.
type lambda struct {
	name    string
	cmd     *exec.Cmd
	runtime *httptest.Server
	events  chan []byte
	replies chan reply
	ended   chan struct{}
}

type reply struct {
	body   []byte
	failed bool
}

func (r *rig) startLambda(ctx context.Context, name string) (*lambda, error) {
	l := &lambda{name: name, cmd: r.command(ctx, name), events: make(chan []byte), replies: make(chan reply, 1), ended: make(chan struct{})}
	api := http.NewServeMux()
	api.HandleFunc("GET /2018-06-01/runtime/invocation/next", l.next)
	api.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{outcome}", l.answer)
	l.runtime = httptest.NewServer(api)
	l.cmd.Env = append(l.cmd.Env, "AWS_LAMBDA_RUNTIME_API="+l.runtime.Listener.Addr().String())
	l.cmd.Stdout = &r.logged
	if err := l.cmd.Start(); err != nil {
		l.runtime.Close()
		return nil, err
	}
	go func() {
		_ = l.cmd.Wait() // it never ends well: it is killed, or it has crashed
		close(l.ended)
	}()
	return l, nil
}

func (l *lambda) next(w http.ResponseWriter, r *http.Request) {
	select {
	case event := <-l.events:
		deadline := time.Now().Add(sandbox.Function(l.name).Timeout)
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", uuid.NewString())
		w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(deadline.UnixMilli(), 10))
		_, _ = w.Write(event) // invoke notices a process that has gone
	case <-r.Context().Done():
	}
}

func (l *lambda) answer(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	l.replies <- reply{body, err != nil || r.PathValue("outcome") != "response"}
	w.WriteHeader(http.StatusAccepted)
}

func (l *lambda) invoke(event, response any) error {
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	for events := l.events; ; {
		select {
		case events <- payload:
			events = nil
		case r := <-l.replies:
			if r.failed {
				return fmt.Errorf("function %s failed: %s", l.name, r.body)
			}
			return json.Unmarshal(r.body, response)
		case <-l.ended:
			return fmt.Errorf("function %s ended: %s", l.name, l.cmd.ProcessState)
		}
	}
}

func (l *lambda) stop() footprint {
	peak := peakOf(l.cmd.Process)
	_ = l.cmd.Process.Kill() // it may have ended already
	<-l.ended
	l.runtime.Close()
	return footprint{cpuOf(l.cmd), peak}
}

// byteCounter stands in for CloudWatch Logs.
type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
