package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// These leave room in one transaction for the set, the budget, the days' costs, and the secrets or the checked jobs.
const (
	maxReports  = 40
	maxFinished = 20
)

// work is what is to be applied to one RunnerSet.
type work struct {
	reports []state.JobReport
	// observe names the runners whose requests are to be read. observeAll reads them all.
	observe    []string
	observeAll bool
	// checks is how many jobs may be read from GitHub, in case their webhooks were never sent.
	checks int
	// recheck lists more jobs to read from GitHub, which the set does not hold.
	recheck []int64
	// results are those of the calls that the last step took, and rerun lists the jobs whose reruns it settled.
	results []result
	rerun   []int64
}

// result is what became of a call. A registration's comes with the runner's secret.
type result struct {
	runners.Result
	secret store.RunnerSecret
}

// reconcileAll does each profile's work, whatever becomes of the others'. It returns why each report that was not stored was not.
func (w *worker) reconcileAll(ctx context.Context, todo *agenda) (unstored map[int64]error) {
	unstored = w.route(ctx, todo)
	for _, profile := range slices.Sorted(maps.Keys(todo.work)) {
		if err := w.reconcile(ctx, profile, todo.work[profile], unstored); err != nil {
			w.Log.WarnContext(ctx, "work left for the next resync", "profile", profile, "error", err)
			maps.Copy(unstored, failAll(todo.work[profile].reports, err))
		}
	}
	return unstored
}

// reconcile takes steps until the set has no more to do. Each stores what it is about to do, and the next what came of it.
// It removes from pending the reports that it has dealt with.
func (w *worker) reconcile(ctx context.Context, profile string, pending *work, unstored map[int64]error) error {
	next := *pending
	for {
		if reconcile.NearDeadline(ctx) && len(next.results) == 0 {
			w.unsettled = true
			return reconcile.ErrOutOfTime
		}
		next.reports = pending.reports[:min(len(pending.reports), maxReports)]
		var s *step
		verified := verifications{}
		err := w.RetryOnConflict(ctx, func() (err error) {
			s, err = w.step(ctx, profile, next, verified)
			return err
		})
		if err != nil {
			return err
		}
		pending.reports = pending.reports[len(next.reports):]
		maps.Copy(unstored, s.unstored)
		w.logDeferred(ctx, w.send(ctx, s.messages))
		if s.held {
			w.logDeferred(ctx, w.requeue(ctx, state.GitHubMessage{Profile: profile}, runners.BatchEvery))
		}
		next = work{results: w.call(ctx, s.set.Group(), s.calls), rerun: w.rerun(ctx, s.reruns)}
		if len(next.results)+len(next.rerun)+len(pending.reports)+len(s.set.Finished) > 0 {
			continue
		}
		w.unsettled = w.unsettled || s.set.Unsettled()
		return nil
	}
}

// send puts as many manifests in a message as it can, so that their requests share a launch.
func (w *worker) send(ctx context.Context, manifests []api.Manifest) error {
	var messages []queue.Message
	for chunk := range slices.Chunk(manifests, manifest.MaxManifests) {
		body, err := json.Marshal(chunk)
		if err != nil {
			return err
		}
		messages = append(messages, queue.Message{Body: string(body)})
	}
	if len(messages) == 0 {
		return nil
	}
	_, err := w.Queues.Send(ctx, deployment.CapacityQueue, messages...)
	return err
}

// call registers and removes runners.
func (w *worker) call(ctx context.Context, group string, calls []runners.Call) (results []result) {
	outcomes := askEach(ctx, w, calls, func(ctx context.Context, c runners.Call) (result, error) {
		if c.Registers() {
			return w.register(ctx, group, c)
		}
		return result{}, w.app.Deregister(ctx, c.Where(), c.RunnerID, c.Machine.ID)
	})
	for i, o := range outcomes {
		r := resultOf(calls[i], o.err)
		r.RunnerID = o.value.RunnerID
		results = append(results, result{r, o.value.secret})
		log := w.Log.With("machine", r.Call.Machine.ID, "request", r.Call.Request, "phase", strings.ToLower(string(r.Call.Phase)))
		switch r.Answer {
		case runners.Succeeded, runners.NotFound, runners.Conflict:
			log.InfoContext(ctx, "GitHub answered about a runner", "error", o.err)
		default:
			log.WarnContext(ctx, "call about a runner failed", "error", o.err)
		}
	}
	return results
}

// errPinned marks the refusal of a runner for one repository, which an app without that permission always gets.
var errPinned = errors.New("registering a runner to one repository")

// register asks for the download first, since a secret is given out only once.
func (w *worker) register(ctx context.Context, group string, c runners.Call) (r result, err error) {
	if arch := c.Machine.ImageArch; arch != "" {
		if r.secret.Download, err = w.app.Download(ctx, c.Target, arch); err != nil {
			return r, err
		}
	}
	registered, err := w.app.Register(ctx, c.Where(), group, c.Machine.ID)
	if c.Pinned != "" && errors.Is(err, github.ErrRefused) {
		err = fmt.Errorf("%w: %w", errPinned, err)
	}
	r.RunnerID, r.secret.InstanceARN, r.secret.Value = registered.RunnerID, w.instanceARN(c.Machine.ID), registered.Secret
	return r, err
}

func resultOf(call runners.Call, err error) runners.Result {
	r := runners.Result{Call: call}
	limit, limited := errors.AsType[*github.RateLimitError](err)
	switch {
	case err == nil:
		r.Answer = runners.Succeeded
	case limited:
		r.Answer, r.RetryAt, r.Problem = runners.RateLimited, limit.Until, limit.Error()
	case errors.Is(err, github.ErrConflict):
		r.Answer = runners.Conflict
	case errors.Is(err, github.ErrNotFound):
		r.Answer = runners.NotFound
	case errors.Is(err, github.ErrRefused):
		r.Answer, r.Problem = runners.Refused, err.Error()+"; run `fleetwright doctor`"
	default:
		r.Answer, r.Problem = runners.NoAnswer, err.Error()+"; the call is repeated"
	}
	return r
}

// rerun repeats the runs of interrupted jobs, and returns the jobs that need no more tries.
func (w *worker) rerun(ctx context.Context, jobs []state.JobReport) (settled []int64) {
	for _, job := range jobs { // one at a time, since several may be of one run
		done, err := ask(ctx, w, func(ctx context.Context) (bool, error) { return w.app.RerunFailed(ctx, job) })
		if err != nil {
			w.Log.WarnContext(ctx, "run not repeated", "repository", job.Repository, "run", job.RunID, "error", err)
		}
		if done || errors.Is(err, github.ErrRefused) || errors.Is(err, github.ErrNotFound) {
			settled = append(settled, job.ID)
		}
	}
	return settled
}
