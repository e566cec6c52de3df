// Package runner gives GitHub Actions jobs their runners. It carries out the decisions of decide/runners: it stores
// jobs, sends requests as any client would, and registers and removes runners. It never calls EC2.
package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"golang.org/x/sync/errgroup"

	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// concurrency keeps all workers together well under GitHub's limit of 100 calls at once.
const concurrency = 20

// Controller is the memory of one process.
type Controller struct {
	Credentials *parameters.Cached
	// Transport reaches GitHub. Nil is the network.
	Transport http.RoundTripper
	Metrics   metrics.Writer

	// app holds tokens, so it is kept for as long as the credentials that it was opened with.
	app    *github.App
	opened string
	// resyncAt is when the resync that this process last asked for is due.
	resyncAt time.Time
}

// worker is one invocation.
type worker struct {
	*reconcile.Run
	app *github.App
	// account has the partition, region and account of the deployment's machines.
	account arn.ARN
	// unsettled is set once a set has been left with something to wait for.
	unsettled bool
	// stuck is what a scheduled resync has found.
	stuck runners.Stuck

	mu sync.Mutex
	// blockedUntil is the latest end of a rate limit that this invocation has met or read.
	blockedUntil time.Time
	contact      state.GitHubContact
}

func (c *Controller) start(ctx context.Context, run *reconcile.Run) (*worker, error) {
	credentials, err := c.Credentials.Get(ctx)
	if err != nil {
		return nil, err
	}
	if credentials.Value != c.opened {
		app, err := github.Open(credentials.Value, c.Transport)
		if err != nil {
			return nil, err
		}
		c.app, c.opened = app, credentials.Value
	}
	return &worker{Run: run, app: c.app, account: credentials.ARN}, nil
}

func (w *worker) instanceARN(id string) string {
	a := w.account
	a.Service, a.Resource = "ec2", "instance/"+id
	return a.String()
}

// block notes that GitHub wants no calls before a time, and returns the latest such time.
func (w *worker) block(until time.Time) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if until.After(w.blockedUntil) {
		w.blockedUntil = until
	}
	return w.blockedUntil
}

// noteContact keeps the last failure even if other calls succeed: an IP allow list refuses only those about the organization.
func (w *worker) noteContact(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.contact.At = time.Now().UTC()
	_, limited := errors.AsType[*github.RateLimitError](err)
	expected := slices.ContainsFunc([]error{nil, github.ErrNotFound, github.ErrConflict, github.ErrNotOurs, errPinned}, func(e error) bool { return errors.Is(err, e) })
	if !limited && !expected {
		w.contact.Problem = fmt.Sprintf("%.500v", err)
	}
}

// ask makes a call to GitHub, unless that has asked for a pause: it bans apps that keep calling.
func ask[T any](ctx context.Context, w *worker, call func(context.Context) (T, error)) (result T, err error) {
	if until := w.block(time.Time{}); time.Now().Before(until) {
		return result, &github.RateLimitError{Until: until}
	}
	ctx, cancel := reconcile.CallContext(ctx)
	defer cancel()
	result, err = call(ctx)
	w.noteContact(err)
	if limit, ok := errors.AsType[*github.RateLimitError](err); ok {
		w.block(limit.Until)
	}
	return result, err
}

// outcome is what one of several calls came to.
type outcome[T any] struct {
	value T
	err   error
}

// askEach makes a call for each input, several at once, and returns the outcomes in the same order.
func askEach[In, Out any](ctx context.Context, w *worker, inputs []In, call func(context.Context, In) (Out, error)) []outcome[Out] {
	outcomes := make([]outcome[Out], len(inputs))
	var calls errgroup.Group
	calls.SetLimit(concurrency)
	for i, in := range inputs {
		calls.Go(func() error {
			outcomes[i].value, outcomes[i].err = ask(ctx, w, func(ctx context.Context) (Out, error) { return call(ctx, in) })
			return nil
		})
	}
	_ = calls.Wait() // each error is in its outcome
	return outcomes
}
