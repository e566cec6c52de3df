package runners_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestARemovedRunnersMachineIsKeptWhileItMayHaveAJob(t *testing.T) {
	ready := time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		claim     state.NodeClaim
		imageArch string
		named     bool
		after     time.Duration
		want      string
	}{
		"its ready Signal may be on its way": {after: 10 * time.Second, want: "Removed"},
		"it never listened":                  {after: 15 * time.Second, want: "Releasing"},
		"its busy Signal may be on its way":  {claim: state.NodeClaim{Ready: ready}, imageArch: "amd64", after: time.Minute, want: "Removed"},
		"it has not signalled busy":          {claim: state.NodeClaim{Ready: ready}, imageArch: "amd64", after: 2 * time.Minute, want: "Releasing"},
		"it has signalled busy":              {claim: state.NodeClaim{Ready: ready, Busy: true}, imageArch: "amd64", after: time.Hour, want: "Busy"},
		"its own script would not say":       {claim: state.NodeClaim{Ready: ready}, after: 10 * time.Minute, want: "Removed"},
		"nor has GitHub, for long":           {claim: state.NodeClaim{Ready: ready}, after: 15 * time.Minute, want: "Releasing"},
		"a late webhook names it":            {claim: state.NodeClaim{Ready: ready}, named: true, after: time.Hour, want: "Busy"},
	} {
		// A removal whose reply was lost is answered with NotFound the second time.
		for _, answer := range []runners.Answer{runners.Succeeded, runners.NotFound} {
			s := idle(t, 1)
			s.Runners[0].Machine.ImageArch, test.claim.ID = test.imageArch, "m1"
			s.report(1, api.JobCompleted, "")
			s.scale()
			s.answer(answer)
			if test.named {
				s.report(2, api.JobRunning, "m1")
			}
			s.Now = s.Now.Add(test.after)
			s.Observe(s.Runners[0], runners.Observation{Request: &state.Request{Phase: api.Pending}, Claim: &test.claim})
			if s.phases() != test.want {
				t.Errorf("%s, after answer %d: the runner is %s, want %s", name, answer, s.phases(), test.want)
			}
		}
	}
}

func TestARemovedRunnersMachineIsEndedOnceItsJobHas(t *testing.T) {
	s := idle(t, 1)
	s.Runners[0].Machine.ImageArch = "amd64"
	s.report(1, api.JobCompleted, "")
	s.scale()
	s.answer(runners.Succeeded)
	s.report(2, api.JobCompleted, "m1") // the first that is heard of a short job
	hung := runners.Observation{Request: &state.Request{Phase: api.Pending}, Claim: &state.NodeClaim{ID: "m1", Ready: s.Now, Busy: true}}
	s.Now = s.Now.Add(2 * time.Minute)
	if s.Observe(s.Runners[0], hung); s.phases() != "Releasing" {
		t.Errorf("the runner is %s", s.phases())
	}
}

func TestEveryRunningJobIsAskedAboutUntilItEnds(t *testing.T) {
	for name, runner := range map[string]string{"on its own runner": "m1", "on one that is forgotten, or somebody else's": "other"} {
		s := idle(t, 1)
		s.report(1, api.JobRunning, runner)
		s.Now = s.Now.Add(10 * time.Minute)
		if checks := s.TakeChecks(10); len(checks) != 1 {
			t.Errorf("%s: the checks are %v", name, checks)
		}
		s.report(1, api.JobCompleted, runner)
		s.Now = s.Now.Add(time.Hour)
		if checks := s.TakeChecks(10); len(checks) != 0 {
			t.Errorf("%s: after its end, the checks are %v", name, checks)
		}
	}
}
