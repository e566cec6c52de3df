package main

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// proxy stands between the binaries and the simulated AWS. It notes each call, and can delay it.
type proxy struct {
	cloud http.Handler
	delay atomic.Int64 // nanoseconds

	mu    sync.Mutex
	calls calls
}

type call struct {
	service, action string
	arrived         time.Time
}

type calls []call

func (w *proxy) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the caller has gone
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	c := call{arrived: time.Now()}
	_, c.service = wire.Credential(r)
	_, c.action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	if c.service == "ec2" {
		form, _ := url.ParseQuery(string(body)) // the service refuses what does not parse
		c.action = form.Get("Action")
	}
	w.mu.Lock()
	w.calls = append(w.calls, c)
	w.mu.Unlock()
	time.Sleep(time.Duration(w.delay.Load()))
	w.cloud.ServeHTTP(out, r)
}

// take returns the calls since it was last called.
func (w *proxy) take() (taken calls) {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken, w.calls = w.calls, nil
	return taken
}

// of keeps the calls of the named services and actions.
func (cs calls) of(names ...string) calls {
	return slices.DeleteFunc(slices.Clone(cs), func(c call) bool {
		return !slices.Contains(names, c.service) && !slices.Contains(names, c.action)
	})
}

// roundTrips counts the calls before a time, taking as one those that were in flight together.
func (cs calls) roundTrips(before time.Time, delay time.Duration) (n int) {
	var answered time.Time
	for _, c := range cs {
		if c.arrived.Before(before) && !c.arrived.Before(answered) {
			n, answered = n+1, c.arrived.Add(delay)
		}
	}
	return n
}
