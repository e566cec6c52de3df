package view

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Profile returns a profile as users read it, without its counts of jobs and runners.
func Profile(s *state.Snapshot, p *state.Profile) *api.RunnerProfile {
	conditions := withWarnings(&p.ObjectMeta, api.Conditions{condition.True(api.ValidationSucceeded), s.ProfileReadiness(p)})
	return &api.RunnerProfile{
		TypeMeta: api.TypeOf(api.KindRunnerProfile), Metadata: metadata(&p.Identity, p.Versioned), Spec: p.Spec,
		Status: api.RunnerProfileStatus{Conditions: conditions},
	}
}
