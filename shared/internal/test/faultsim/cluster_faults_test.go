package faultsim

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// clusterFaults is how unkind a seed's API server is being.
type clusterFaults struct {
	// downUntil is the end of an outage. Until then calls meet downFault.
	downUntil time.Time
	downFault counter
	// stalls holds the times in which watches delivered nothing.
	stalls []interval
	// crashAt, if set, has the pods function crash at its next write whose action holds that text.
	crashAt string
	streams int
}

type interval struct{ from, to time.Time }

func (w *world) startClusterOutage() {
	c, length := w.cluster, w.span(5*time.Second, 6*time.Minute)
	c.downUntil, c.downFault = time.Now().Add(length), oneOf(w.dice, lostCalls, serverErrors, throttles)
	w.log("the API server is down for %s: %s", length, c.downFault)
	w.tally[clusterOutages]++
}

// stallWatches makes the API server stale: its watches stay open, and deliver nothing.
func (w *world) stallWatches() {
	c, length := w.cluster, w.span(2*time.Second, 2*time.Minute)
	if c.wasStale(interval{time.Now(), time.Now()}) {
		return
	}
	w.log("watches stall for %s", length)
	w.tally[stalledWatches]++
	c.stalls = append(c.stalls, interval{time.Now(), time.Now().Add(length)})
	c.StallWatches(true)
	w.after(length, func() { c.StallWatches(false) })
}

// wasStale reports whether watches were stalled at any time in an interval.
func (c *clusterFaults) wasStale(during interval) bool {
	return slices.ContainsFunc(c.stalls, func(stall interval) bool { return by(stall.from, during.to) && by(during.from, stall.to) })
}

// viewedAt returns how old a busy worker's view of the cluster may be. While watches stall, it is as old as the worker's last cycle.
func (w *world) viewedAt(k *worker) time.Time {
	if w.cluster != nil && w.cluster.wasStale(interval{k.current.began, time.Now()}) {
		return cmp.Or(k.synced, testenv.Epoch)
	}
	return k.current.began
}

func (w *world) expireWatches() {
	w.log("the API server forgets its history")
	w.tally[expiredWatches]++
	w.cluster.Compact()
}

func (w *world) stopClusterFaults() { w.cluster.StallWatches(false) }

// drawClusterFault returns what befalls a call because of the cluster's own faults, if anything does.
func (w *world) drawClusterFault(k *worker, c *call) counter {
	switch faults := &w.cluster.clusterFaults; {
	case w.calm:
	case c.Service == kubesim.Service && time.Now().Before(faults.downUntil):
		return faults.downFault
	case faults.crashAt != "" && k.process.Function.Name == "pods" && c.writes() && strings.Contains(c.Action, faults.crashAt):
		faults.crashAt = ""
		return oneOf(w.dice, crashesBefore, crashesAfter)
	}
	return ""
}

func (c *call) writes() bool {
	return c.Service == kubesim.Service && !strings.HasPrefix(c.Action, http.MethodGet) || c.Action == "TransactWriteItems" || c.Action == "CreateFleet"
}

// countCrash notes what the pods function was doing when it crashed.
func (w *world) countCrash(k *worker, c *call) {
	if k.process.Function.Name != "pods" {
		return
	}
	for kind, crashes := range crashesAround {
		w.tally.countIf(crashes, strings.HasPrefix(c.Action, kind.verb) && strings.Contains(c.Action, kind.path))
	}
	w.tally.countIf(w.cluster.moveStage, w.cluster.moveStage != "")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// clusterTransport parks a worker's calls to the API server as its calls to AWS are. A call's Action is its method and URI.
func (w *world) clusterTransport(k *worker) http.RoundTripper {
	server := kubesim.Transport(w.cluster.Cluster)
	var transport http.RoundTripper = roundTripper(func(r *http.Request) (*http.Response, error) {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		body := must(io.ReadAll(cmp.Or[io.ReadCloser](r.Body, http.NoBody)))
		made := awssim.Call{Caller: k.name, Service: kubesim.Service, Action: r.Method + " " + r.URL.RequestURI(), Path: r.URL.Path, Body: body}
		return k.park(&call{Call: made, ctx: r.Context(), serve: func() *http.Response {
			arrived := r.Clone(w.ctx) // it may take effect after its caller has gone
			arrived.Body = io.NopCloser(bytes.NewReader(body))
			response := must(server.RoundTrip(arrived))
			if r.URL.Query().Has("watch") {
				response.Body = w.stream(r.Context(), response.Body)
			}
			return response
		}}, w.stir)
	})
	if w.sabotage.cluster != nil {
		return w.sabotage.cluster(transport)
	}
	return transport
}

// stream delays each read of a watch by a time that no other watch has. The fake clock moves only once all goroutines
// are at rest, so a worker takes in one event at a time, in an order that the seed decides.
func (w *world) stream(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	w.cluster.streams++
	context.AfterFunc(ctx, func() { body.Close() })
	return testenv.DelayReads(ctx, body, 100*time.Microsecond+time.Duration(w.cluster.streams))
}

// refusal is how a call's server throttles it or fails.
func (c *call) refusal(fault counter) *http.Response {
	switch {
	case c.Service == kubesim.Service && fault == throttles:
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody}
	case c.Service == kubesim.Service:
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Header: http.Header{}, Body: http.NoBody}
	case fault == throttles:
		return awssim.Throttle(c.Call)
	default:
		return awssim.ServerError(c.Call)
	}
}
