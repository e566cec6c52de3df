package runners

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/backoff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// After failuresToPause in a row, a target's failed runners are replaced one at a time, each after a longer delay.
// A new job still gets one machine at once, so a job that no runner can take does not hold up the others.
const failuresToPause = 3

var pauseBackoff = backoff.Policy{Base: 30 * time.Second, Cap: 40 * time.Minute}

func (s Set) failuresOf(target state.RunnerTarget) *state.RunnerFailures {
	if i := slices.IndexFunc(s.Failures, func(f *state.RunnerFailures) bool { return f.Target == target }); i >= 0 {
		return s.Failures[i]
	}
	return nil
}

// failing returns a target's failures if they are enough to hold replacements back, or else nil.
func (s Set) failing(target state.RunnerTarget) *state.RunnerFailures {
	if f := s.failuresOf(target); f != nil && f.Count >= failuresToPause {
		return f
	}
	return nil
}

func (s Set) round(target state.RunnerTarget) int {
	if f := s.failuresOf(target); f != nil {
		return f.Pauses
	}
	return 0
}

// countFailure notes a runner of some round that took no job. An empty cause is nobody's fault.
func (s Set) countFailure(target state.RunnerTarget, round int, cause string) {
	if cause == "" {
		return
	}
	f := s.failuresOf(target)
	if f == nil {
		f = &state.RunnerFailures{Target: target}
		s.Failures = append(s.Failures, f)
	}
	f.Count++
	f.Cause = cause
	if f.Count >= failuresToPause && round >= f.Pauses { // the delay doubles once a round, however many fail in it
		f.Resume = s.Now.Add(pauseBackoff.Delay(f.Pauses, target.Label))
		f.Pauses++
	}
}

func (s Set) forgetFailures(target state.RunnerTarget) {
	s.Failures = slices.DeleteFunc(s.Failures, func(f *state.RunnerFailures) bool { return f.Target == target })
}

// forgetFailuresIfEdited gives a new profile, pool or class its own three tries.
func (s Set) forgetFailuresIfEdited() {
	profile := s.Config.Profile(s.Profile)
	if profile == nil {
		return
	}
	config := fmt.Sprint(profile.Revision())
	if pool := s.Config.Pool(profile.Spec.NodePool); pool != nil {
		v := s.Config.ConfigVersionOf(pool)
		config = fmt.Sprint(config, v.Pool, v.ClassUID, v.ClassResolvedGeneration)
	}
	if config != s.RunnerSet.Config {
		s.RunnerSet.Config, s.Failures = config, nil
	}
}
