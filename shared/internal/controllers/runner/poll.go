package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// pollsPerMinute is how many calls polling makes on average: 1,200 of an hour's 5,000.
const pollsPerMinute = 20

// poll looks through the next few repositories for jobs whose webhooks were never sent.
func (w *worker) poll(ctx context.Context) error {
	at := &state.GitHubPoll{}
	if err := w.Store.Fill(ctx, at); err != nil || time.Now().Before(at.ResumeAt) || reconcile.NearDeadline(ctx) {
		return err
	}
	config, err := w.Store.Snapshot(ctx)
	if err != nil || len(config.AllProfiles()) == 0 {
		return err
	}
	todo := newAgenda()
	w.logDeferred(ctx, w.pollPage(ctx, at, config.AllProfiles(), todo))
	if err := w.apply(ctx, todo); err != nil {
		return err
	}
	return w.saveProgress(ctx, at)
}

// pollPage always reads a repository whole, and the calls that this overspends delay the next poll.
func (w *worker) pollPage(ctx context.Context, at *state.GitHubPoll, profiles []*state.Profile, todo *agenda) error {
	began := time.Now().UTC()
	installations, err := ask(ctx, w, w.app.Installations)
	if err != nil || len(installations) == 0 {
		return err
	}
	if at.Installation >= len(installations) {
		at.Installation, at.Repository = 0, 0
	}
	page, err := ask(ctx, w, func(ctx context.Context) (github.RepositoryPage, error) {
		return w.app.Repositories(ctx, installations[at.Installation], at.Repository)
	})
	if err != nil || page.Scarce { // what calls are left are for registrations
		at.NextInstallation()
		return err
	}
	calls, left := 1, page.Repositories
	for ; len(left) > 0 && calls < pollsPerMinute && !reconcile.NearDeadline(ctx); left = left[1:] {
		r := left[0]
		if !r.Archived && slices.ContainsFunc(profiles, func(p *state.Profile) bool { return runners.Allows(&p.Spec, r.Name) }) {
			made, failure := w.pollRepository(ctx, r, todo)
			calls, err = calls+made, errors.Join(err, failure)
		}
		at.Repository++
	}
	if len(left) == 0 && page.Last {
		at.NextInstallation()
	}
	// The schedule is not exact, so half a period is allowed for.
	at.ResumeAt = began.Add(time.Minute*time.Duration(calls)/pollsPerMinute - time.Minute/2)
	return err
}

func (w *worker) pollRepository(ctx context.Context, r github.Repository, todo *agenda) (calls int, _ error) {
	runs, err := ask(ctx, w, func(ctx context.Context) ([]int64, error) { return w.app.ActiveRuns(ctx, r) })
	var ours []state.JobReport
	var ids []int64
	for _, o := range askEach(ctx, w, runs, func(ctx context.Context, run int64) ([]state.JobReport, error) { return w.app.JobsOf(ctx, r, run) }) {
		if o.err != nil {
			err = o.err
		}
		for _, job := range o.value {
			if github.MayMatter(job.Labels, job.RunnerName) {
				ours, ids = append(ours, job), append(ids, job.ID)
			}
		}
	}
	calls = len(github.UnfinishedStatuses) + len(runs)
	stored, readErr := w.Store.Jobs(ctx, ids...)
	if readErr != nil {
		return calls, readErr
	}
	for _, job := range ours {
		if known := stored[job.ID]; known == nil || known.Phase != job.Phase || known.Refusal.Code != "" {
			todo.report(job)
		}
	}
	return calls, err
}
