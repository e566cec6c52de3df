package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/parameters"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// resyncEvery is the period of the resyncs between the scheduled ones, while jobs or runners wait.
	resyncEvery = 10 * time.Second
	// checksPerRun is how many jobs each scheduled run may read from GitHub: 1,200 of an hour's 5,000 calls.
	checksPerRun = 20

	// maxDeliveries is how many failed deliveries one resync reads.
	maxDeliveries = 100
	// deliveryLag is how long a delivery may take to be listed. firstLookBack is how far a new deployment looks.
	deliveryLag   = 2 * time.Minute
	firstLookBack = 10 * time.Minute
)

// Sweep is the scheduled run. It finds whatever a lost webhook, event or message has left undone.
func (c *Controller) Sweep(ctx context.Context, run *reconcile.Run) error {
	w, err := c.start(ctx, run)
	if errors.Is(err, parameters.ErrNotFound) {
		return nil // the app has not been set up yet
	} else if err != nil {
		return err
	}
	err = errors.Join(w.resync(ctx, scheduled), w.poll(ctx), c.scheduleResync(ctx, w, false))
	c.Metrics.Emit(metrics.Count(deployment.MetricStuckJobs, len(w.stuck.Refused)+len(w.stuck.Slow)))
	return errors.Join(err, w.saveContact(ctx))
}

// saveContact stores how this run's calls fared, for `fleetwright doctor`, whose own calls come from elsewhere.
func (w *worker) saveContact(ctx context.Context) error {
	if w.contact.At.IsZero() {
		return nil
	}
	stored := &state.GitHubContact{}
	if err := w.Store.Fill(ctx, stored); err != nil {
		return err
	}
	w.contact.Versioned = stored.Versioned
	return w.saveProgress(ctx, &w.contact)
}

// occasion is why a resync runs.
type occasion int

const (
	// waiting resyncs give way to one that has just begun, so that chains of them merge.
	waiting occasion = iota
	profileEdited
	// scheduled resyncs also read every runner's request, and ask GitHub about some jobs.
	scheduled
)

// scheduleResync asks for a resync if something waits, unless this process has one on its way.
func (c *Controller) scheduleResync(ctx context.Context, w *worker, arrived bool) error {
	if !w.unsettled || !arrived && time.Now().Before(c.resyncAt) {
		return nil
	}
	c.resyncAt = time.Now().Add(resyncEvery)
	return w.requeue(ctx, state.GitHubMessage{Resync: true}, resyncEvery)
}

// resync gathers what the sets have not heard of, and applies it. How far it came is stored only afterwards.
func (w *worker) resync(ctx context.Context, why occasion) error {
	sync, budget, unserved := &state.GitHubSync{}, &state.GitHubBudget{}, &state.UnservedJobs{}
	if err := w.Store.Fill(ctx, sync, budget, unserved); err != nil || why == waiting && time.Since(sync.Resynced) < resyncEvery*3/4 {
		return err
	}
	w.block(budget.BlockedUntil)
	config, err := w.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	sets, err := w.Store.RunnerSets(ctx)
	if err != nil {
		return err
	}
	if why == waiting {
		sync.Resynced = time.Now().UTC()
	}
	todo := newAgenda()
	sets = slices.DeleteFunc(sets, func(s *state.RunnerSet) bool {
		return len(s.Queued)+len(s.Runners)+len(s.Unmatched)+len(s.Followups)+len(s.Finished) == 0
	})
	for _, set := range sets {
		if work := todo.of(set.Profile); why == scheduled {
			work.observeAll, work.checks = true, max(checksPerRun/len(sets), 1)
		}
	}
	if why == scheduled {
		w.stuck = runners.FindStuck(unserved, sets, time.Now())
		for _, job := range runners.UnservedToCheck(unserved, time.Now()) {
			work := todo.of(job.Profile)
			work.recheck = append(work.recheck, job.ID)
		}
	}
	w.logDeferred(ctx, w.readFailedDeliveries(ctx, sync, todo))
	w.logDeferred(ctx, w.reconsiderQueued(ctx, sync, config, todo))
	if err := w.apply(ctx, todo); err != nil {
		return err
	}
	return w.saveProgress(ctx, sync)
}

func (w *worker) saveProgress(ctx context.Context, progress state.Record) error {
	err := w.Store.Commit(ctx, state.Change{Puts: []state.Record{progress}}, time.Now())
	if errors.Is(err, store.ErrConflict) {
		return nil // another worker has been over the same ground
	}
	return err
}

// newAgenda returns one that takes a step even if nothing is added, which stores any rate limit that has been met.
func newAgenda() *agenda { return &agenda{work: map[string]*work{"": {}}} }

// apply does the agenda, and puts the reports that could not be stored on the queue, which retries them.
func (w *worker) apply(ctx context.Context, todo *agenda) (err error) {
	unstored := w.reconcileAll(ctx, todo)
	for _, report := range todo.reports {
		if err == nil && unstored[report.ID] != nil {
			err = w.requeue(ctx, state.GitHubMessage{Job: &report}, resyncEvery)
		}
	}
	return err
}

// readFailedDeliveries adds the webhooks that GitHub could not deliver to the agenda. It never sends one again by itself.
func (w *worker) readFailedDeliveries(ctx context.Context, sync *state.GitHubSync, todo *agenda) error {
	now := time.Now().UTC()
	if sync.DeliveriesSince.IsZero() {
		sync.DeliveriesSince = now.Add(-firstLookBack)
	}
	failed, err := ask(ctx, w, func(ctx context.Context) ([]github.Delivery, error) {
		return w.app.FailedDeliveries(ctx, sync.DeliveriesSince.Add(-deliveryLag))
	})
	if err != nil {
		return err
	}
	var read, unread []int64
	for _, d := range failed {
		if slices.Contains(sync.Deliveries, d.ID) {
			read = append(read, d.ID)
		} else if len(unread) < maxDeliveries {
			unread = append(unread, d.ID)
		}
	}
	for i, o := range askEach(ctx, w, unread, w.app.DeliveredJob) {
		switch {
		case o.err == nil:
			todo.report(o.value)
		case !errors.Is(o.err, github.ErrNotOurs):
			err = o.err
			continue
		}
		read = append(read, unread[i])
	}
	sync.DeliveriesSince, sync.Deliveries = now, read
	if i := slices.IndexFunc(failed, func(d github.Delivery) bool { return !slices.Contains(read, d.ID) }); i >= 0 {
		sync.DeliveriesSince = failed[i].At
	}
	return err
}

// reconsiderQueued adds to the agenda the jobs that were refused, or whose profile was chosen by its labels, once after each edit of a profile or its pool.
func (w *worker) reconsiderQueued(ctx context.Context, sync *state.GitHubSync, config *state.Snapshot, todo *agenda) error {
	var revisions []state.RevisionID
	for _, p := range config.AllProfiles() {
		revisions = append(revisions, p.Revision(), config.PoolRecord(p.Spec.NodePool).Revision())
	}
	if slices.Equal(revisions, sync.Profiles) {
		return nil
	}
	for job, err := range w.Store.JobsSince(ctx, time.Now().Add(-runners.QueueLife)) {
		if err != nil {
			return err
		}
		if job.Phase == api.JobQueued && (job.Refusal.Code != "" || job.Profile != "") {
			todo.report(job.JobReport)
		}
	}
	sync.Profiles = revisions
	return nil
}
