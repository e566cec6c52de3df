package runner

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxReports leaves room in one transaction for the set, the budget and the secrets.
const maxReports = 50

// work is what is to be applied to one RunnerSet.
type work struct {
	reports []state.JobReport
	// observe names the runners whose requests are to be read. observeAll reads them all.
	observe    []string
	observeAll bool
	// checks is how many jobs may be read from GitHub, in case their webhooks were never sent.
	checks int
	// results are those of the calls that the last step took, and rerun lists the jobs whose reruns it settled.
	results []result
	rerun   []int64
}

// result is what became of a call. A registration's comes with the runner's secret.
type result struct {
	runners.Result
	secret string
}

func (k *work) unstored(err error) map[int64]error {
	causes := map[int64]error{}
	for _, report := range k.reports {
		causes[report.ID] = err
	}
	return causes
}

// agenda holds work by profile. Jobs whose label cannot be read are under "".
type agenda map[string]*work

func (a agenda) of(profile string) *work {
	if a[profile] == nil {
		a[profile] = &work{}
	}
	return a[profile]
}

func (a agenda) report(r state.JobReport) {
	label, _ := runnerlabel.Parse(r.Labels) // the job is stored with the error
	work := a.of(label.Profile)
	work.reports = append(work.reports, r)
}

// reconcileAll does each profile's work, whatever becomes of the others'. It returns why each report that was not stored was not.
func (w *worker) reconcileAll(ctx context.Context, todo agenda) (unstored map[int64]error) {
	unstored = map[int64]error{}
	for _, profile := range slices.Sorted(maps.Keys(todo)) {
		if err := w.reconcile(ctx, profile, todo[profile], unstored); err != nil {
			w.Log.WarnContext(ctx, "work left for the next resync", "profile", profile, "error", err)
			maps.Copy(unstored, todo[profile].unstored(err))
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
		if len(next.results)+len(next.rerun)+len(pending.reports) > 0 {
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
	outcomes := askEach(ctx, w, calls, func(ctx context.Context, c runners.Call) (github.Registration, error) {
		if c.Registers() {
			return w.app.Register(ctx, c.Target, group, c.Machine.ID)
		}
		return github.Registration{}, w.app.Deregister(ctx, c.Target, c.RunnerID, c.Machine.ID)
	})
	for i, o := range outcomes {
		r := resultOf(calls[i], o.err)
		r.RunnerID = o.value.RunnerID
		results = append(results, result{r, o.value.Secret})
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
