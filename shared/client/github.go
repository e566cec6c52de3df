package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// RunnerProfile reads a profile.
func (c *Client) RunnerProfile(ctx context.Context, name string) (*api.RunnerProfile, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Profiles: []string{name}})
	if err != nil {
		return nil, err
	}
	if profile := tx.Profile(name); profile != nil {
		shown := view.Profile(tx.Snapshot, profile)
		return shown, cmp.Or(tx.Err(), c.countRunners(ctx, shown))
	}
	return nil, notFound(api.KindRunnerProfile, name)
}

// RunnerProfiles lists the profiles by name.
func (c *Client) RunnerProfiles(ctx context.Context) ([]*api.RunnerProfile, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	profiles := views(snapshot.AllProfiles(), func(p *state.Profile) *api.RunnerProfile { return view.Profile(snapshot, p) })
	return profiles, c.countRunners(ctx, profiles...)
}

// Job reads a GitHub Actions job by GitHub's id for it.
func (c *Client) Job(ctx context.Context, name string) (*api.Job, error) {
	id, _ := strconv.ParseInt(name, 10, 64) // no job has id zero
	stored, err := c.store.Jobs(ctx, id)
	if err != nil {
		return nil, err
	}
	if stored[id] == nil {
		return nil, notFound(api.KindJob, name)
	}
	jobs, err := c.viewJobs(ctx, []*state.Job{stored[id]})
	if err != nil {
		return nil, err
	}
	return jobs[0], nil
}

// Jobs lists the newest GitHub Actions jobs, up to a limit, oldest first. Each is kept for 14 days.
func (c *Client) Jobs(ctx context.Context, limit int) ([]*api.Job, error) {
	return c.JobsOf(ctx, "", limit)
}

// JobsOf is Jobs for one repository, as OWNER/NAME. An empty one stands for all.
func (c *Client) JobsOf(ctx context.Context, repository string, limit int) ([]*api.Job, error) {
	var jobs []*state.Job
	for job, err := range c.store.JobsSince(ctx, time.Time{}) {
		if err != nil {
			return nil, err
		}
		if len(jobs) >= limit {
			break
		}
		if repository == "" || strings.EqualFold(job.Repository, repository) {
			jobs = append(jobs, job)
		}
	}
	slices.Reverse(jobs)
	return c.viewJobs(ctx, jobs)
}

// viewJobs works out why each queued job waits as it reads, so that no worker has to rewrite a backlog whenever that changes.
func (c *Client) viewJobs(ctx context.Context, jobs []*state.Job) ([]*api.Job, error) {
	budget := &state.GitHubBudget{}
	sets, setsErr := c.store.RunnerSets(ctx)
	config, configErr := c.store.Snapshot(ctx)
	if err := cmp.Or(setsErr, configErr, c.store.Fill(ctx, budget)); err != nil {
		return nil, err
	}
	now, waiting := time.Now(), map[int64]state.Reason{}
	machines := map[int64]state.RunnerMachine{}
	for _, set := range sets {
		maps.Copy(machines, set.Machines())
		maps.Copy(waiting, runners.Set{RunnerSet: set, Config: config, Now: now}.Explain(budget))
	}
	return views(jobs, func(j *state.Job) *api.Job {
		j.Machine = cmp.Or(machines[j.ID], j.Machine)
		return runners.ViewJob(j, waiting[j.ID], now)
	}), nil
}

// countRunners fills in the numbers of profiles' jobs and runners.
func (c *Client) countRunners(ctx context.Context, profiles ...*api.RunnerProfile) error {
	sets := views(profiles, func(p *api.RunnerProfile) state.Record { return &state.RunnerSet{Profile: p.Metadata.Name} })
	err := c.store.Fill(ctx, sets...)
	for i, p := range profiles {
		runners.Count(sets[i].(*state.RunnerSet), &p.Status)
	}
	return err
}

func (s *snapshot) profileProgress(m *api.RunnerProfile) Progress {
	p := s.Profile(m.Metadata.Name)
	if p == nil || !state.SameJSON(p.Spec, m.Spec) {
		return superseded
	}
	if readiness := s.ProfileReadiness(p); readiness.Status != api.True {
		return because(readiness)
	}
	return ready
}
