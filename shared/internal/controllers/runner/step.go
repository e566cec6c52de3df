package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/github"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// step is one transaction on a RunnerSet, and what is to be done once it is stored.
type step struct {
	*worker
	set      runners.Set
	budget   *state.GitHubBudget
	unserved *state.UnservedJobs
	// jobs holds those to write.
	jobs    map[int64]*state.Job
	change  state.Change
	secrets []store.RunnerSecret

	messages []api.Manifest
	calls    []runners.Call
	reruns   []state.JobReport
	// held is set if requests have been held back, and nothing else will come back for them.
	held bool
	// unstored holds why each report that could not be verified was not.
	unstored map[int64]error
}

func (w *worker) step(ctx context.Context, profile string, k work, verified verifications) (*step, error) {
	s := &step{worker: w, budget: &state.GitHubBudget{}, unserved: &state.UnservedJobs{}, jobs: map[int64]*state.Job{}, unstored: map[int64]error{}}
	set := &state.RunnerSet{Profile: profile}
	if err := s.read(ctx, set); err != nil {
		return nil, err
	}
	records := []state.Record{set, s.budget, s.unserved}
	before := [][]byte{encode(set), encode(s.budget), encode(s.unserved)}

	for _, r := range k.results {
		if s.set.Finish(r.Result, s.budget) {
			s.secrets = append(s.secrets, r.secret)
		}
	}
	s.set.Unfollow(k.rerun...)
	runners.ExpireUnserved(s.unserved, s.set.Now)
	if err := s.updateJobs(ctx, k.reports, append(s.set.TakeChecks(k.checks), k.recheck...), verified); err != nil {
		return nil, err
	}
	s.budget.BlockedUntil = w.block(s.budget.BlockedUntil)
	named := func(r *state.Runner) bool {
		return k.observeAll || slices.Contains(k.observe, r.Request) || s.set.Overdue(r)
	}
	if err := s.observe(ctx, named); err != nil {
		return nil, err
	}
	wakeAt := set.WakeAt
	s.messages = append(s.messages, s.set.Scale(s.budget)...)
	s.held = set.WakeAt.After(wakeAt)
	if err := s.observe(ctx, s.set.Overdue); err != nil { // those that have just been retired
		return nil, err
	}
	if err := s.recordFinished(ctx); err != nil {
		return nil, err
	}
	if !reconcile.NearDeadline(ctx) {
		s.calls = s.set.TakeCalls(s.budget)
	}

	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		s.jobs[id].Updated = s.set.Now
		s.change.Puts = append(s.change.Puts, s.jobs[id])
	}
	for i, r := range records {
		if !bytes.Equal(encode(r), before[i]) {
			s.change.Puts = append(s.change.Puts, r)
		}
	}
	return s, w.Store.CommitWithSecrets(ctx, s.change, w.Deployment.SecretsTable(), s.secrets, s.set.Now)
}

// read reads the set before anything that is compared with it, so that nothing else is staler than it is.
func (s *step) read(ctx context.Context, set *state.RunnerSet) error {
	records, scope := []state.Record{s.budget, s.unserved}, state.Scope{}
	if set.Profile != "" {
		records, scope.Profiles = append(records, set), []string{set.Profile}
	}
	if err := s.Store.Fill(ctx, records...); err != nil {
		return err
	}
	s.block(s.budget.BlockedUntil)
	tx, err := s.Store.Begin(ctx, scope)
	if err != nil {
		return err
	}
	if set.Profile != "" && tx.Profile(set.Profile) != nil {
		tx.ProfileReadiness(tx.Profile(set.Profile)) // it reads the pool and the class, and a failure must not look like their absence
	}
	s.set = runners.Set{RunnerSet: set, Config: tx.Snapshot, Now: tx.Now}
	return tx.Err()
}

func encode(r state.Record) []byte {
	document, _ := json.Marshal(r) // the commit reports a record that cannot be encoded
	return document
}

// verifications holds what GitHub has said of jobs, so that a conflict costs no more calls.
// An answer holds only for the version of the job that was read before it: a later one may know better.
type verifications map[jobVersion]outcome[state.JobReport]

type jobVersion struct{ id, version int64 }

// updateJobs applies reports, and asks GitHub about the doubtful ones and those to check. Every reported job is written,
// changed or not, so that of two workers with different reports the second finds a conflict and asks again.
func (s *step) updateJobs(ctx context.Context, reports []state.JobReport, checks []int64, verified verifications) error {
	jobs, err := s.Store.Jobs(ctx, append(idsOf(reports), checks...)...)
	if err != nil {
		return err
	}
	updated, doubtful := map[int64]*state.Job{}, map[int64]state.JobReport{}
	for _, id := range checks {
		if job := jobs[id]; job == nil {
			s.set.Unfollow(id)
		} else if job.Phase == api.JobCompleted {
			updated[id] = job
		} else {
			doubtful[id] = job.JobReport
		}
	}
	for _, r := range reports {
		if jobs[r.ID] == nil {
			jobs[r.ID] = &state.Job{JobReport: state.JobReport{ID: r.ID}}
		}
		if job := jobs[r.ID]; runners.NeedsVerifying(job, r) {
			doubtful[r.ID] = r
		} else {
			runners.UpdateJob(job, r)
			updated[r.ID] = job
		}
	}
	s.verify(ctx, jobs, doubtful, verified)
	for id := range doubtful {
		if answer := verified[jobVersion{id, jobs[id].Version}]; answer.err == nil {
			runners.UpdateJob(jobs[id], answer.value)
			updated[id] = jobs[id]
		} else {
			s.unstored[id] = answer.err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(updated)) {
		s.track(updated[id])
	}
	return nil
}

func (s *step) verify(ctx context.Context, jobs map[int64]*state.Job, doubtful map[int64]state.JobReport, verified verifications) {
	var unknown []state.JobReport
	for _, id := range slices.Sorted(maps.Keys(doubtful)) {
		if _, asked := verified[jobVersion{id, jobs[id].Version}]; !asked {
			unknown = append(unknown, doubtful[id])
		}
	}
	for i, answer := range askEach(ctx, s.worker, unknown, s.app.Job) {
		job := jobs[unknown[i].ID]
		if last, gone := runners.Gone(unknown[i], job.Machine, s.set.Now); gone && errors.Is(answer.err, github.ErrNotFound) {
			answer = outcome[state.JobReport]{value: last}
		}
		verified[jobVersion{job.ID, job.Version}] = answer
	}
}

func (s *step) track(job *state.Job) {
	job.Created = cmp.Or(job.Created, s.set.Now) // an older Enterprise Server does not say
	if s.set.Profile != "" {
		s.set.Track(job)
	}
	runners.TrackUnserved(s.unserved, job, s.set.Now)
	if s.set.WantsRerun(job) {
		s.reruns = append(s.reruns, job.JobReport)
	}
	s.jobs[job.ID] = job
}

// recordFinished gives the machines that are gone to their jobs, and adds what they cost to the daily totals.
func (s *step) recordFinished(ctx context.Context) error {
	finished := s.set.TakeFinished(maxFinished)
	var unread []int64
	var days []state.Record
	costs := map[string]*state.JobCosts{}
	for _, f := range finished {
		if s.jobs[f.Job] == nil {
			unread = append(unread, f.Job)
		}
		for _, day := range f.Machine.Days(s.set.Now) {
			if costs[day] == nil {
				costs[day] = &state.JobCosts{Day: day, Profile: s.set.Profile}
				days = append(days, costs[day])
			}
		}
	}
	stored, err := s.Store.Jobs(ctx, unread...)
	if err = cmp.Or(err, s.Store.Fill(ctx, days...)); err != nil {
		return err
	}
	maps.Copy(s.jobs, stored)
	for _, f := range finished {
		if job := s.jobs[f.Job]; job != nil {
			job.Machine = f.Machine
			for _, day := range f.Machine.Days(s.set.Now) {
				costs[day].Add(job, f.Machine, s.set.Now)
			}
		}
	}
	s.change.Puts = append(s.change.Puts, days...)
	return nil
}

// observe reads the requests and machines of some runners, and applies what has become of them.
func (s *step) observe(ctx context.Context, wanted func(*state.Runner) bool) error {
	chosen := slices.DeleteFunc(slices.Clone(s.set.Runners), func(r *state.Runner) bool { return !wanted(r) })
	var names, machines []string
	for _, r := range chosen {
		names = append(names, r.Request)
	}
	requests, err := s.Store.Requests(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if request := requests[name]; request != nil && request.Machines > 0 {
			ids, err := s.Store.CurrentInstanceIDs(ctx, request)
			if err != nil {
				return err
			}
			machines = append(machines, ids...)
		}
	}
	claims, err := s.Store.ClaimsByID(ctx, machines)
	if err != nil {
		return err
	}
	observed := map[string]runners.Observation{}
	for _, c := range claims {
		o := observed[c.Request]
		if c.Active() {
			o.Claim = c
		} else {
			o.Draining = append(o.Draining, c)
		}
		observed[c.Request] = o
	}
	for _, r := range chosen {
		o := observed[r.Request]
		o.Request = requests[r.Request]
		s.messages = append(s.messages, s.set.Observe(r, o)...)
	}
	return nil
}
