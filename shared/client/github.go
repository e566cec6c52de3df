package client

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// RunnerProfile reads a profile.
func (c *Client) RunnerProfile(ctx context.Context, name string) (*api.RunnerProfile, error) {
	tx, err := c.store.Begin(ctx, state.Scope{Profiles: []string{name}})
	if err != nil {
		return nil, err
	}
	if profile := tx.Profile(name); profile != nil {
		return tx.ViewProfile(profile), tx.Err()
	}
	return nil, notFound(api.KindRunnerProfile, name)
}

// RunnerProfiles lists the profiles by name.
func (c *Client) RunnerProfiles(ctx context.Context) ([]*api.RunnerProfile, error) {
	snapshot, err := c.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return views(snapshot.AllProfiles(), snapshot.ViewProfile), nil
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
