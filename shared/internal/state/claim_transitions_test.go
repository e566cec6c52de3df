package state_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func observe(instance compute.State, reasonCode string) func(*scene) {
	return func(s *scene) {
		s.Observe(fixture.Lookup(s.claim), compute.Instance{State: instance, ReasonCode: reasonCode, PrivateIP: "10.0.0.1"})
	}
}

func signal(what api.SignalState) func(*scene) {
	return func(s *scene) { s.Signal(fixture.Lookup(s.claim), state.EarlySignal{State: what}) }
}

func notFound(after time.Duration) func(*scene) {
	return func(s *scene) {
		s.Advance(after)
		s.MarkNotFound(fixture.Lookup(s.claim))
	}
}

func drain(s *scene) { s.Drain(s.claim, state.Deleted, "") }

func endsIn(reason state.TerminationReason, grace time.Duration) func(*scene) bool {
	return func(s *scene) bool {
		return s.claim.Termination.Reason == reason && s.claim.Termination.Deadline.Sub(s.Now) == grace
	}
}

func TestClaimTransitions(t *testing.T) {
	failBoot := then(launched, observe(compute.Terminated, "Client.InternalError"))
	drift := func(reason string) func(*scene) {
		return func(s *scene) { s.SetDrift(s.claim, state.Drift{Reason: reason}) }
	}
	runTransitions(t, []transition{
		{
			"running is ready", launched, observe(compute.Running, ""),
			"put NodeClaim Request Usage; emit NodeClaim Ready, CapacityRequest Fulfilled", inPhase(api.Fulfilled),
		},
		{"a late pending report changes nothing", running, observe(compute.Pending, ""), "nothing", nil},
		{"draining starts the grace period", running, drain, "put NodeClaim Request Usage; emit NodeClaim Draining", endsIn(state.Deleted, 5*time.Minute)},
		{"draining twice changes nothing", then(running, drain), drain, "nothing", nil},
		{"drained cuts the grace period short", then(running, drain), signal(api.SignalDrained), "put NodeClaim", endsIn(state.Deleted, 0)},
		{"drained is ignored from a machine that is not draining", running, signal(api.SignalDrained), "nothing", nil},
		{"done terminates at once", running, signal(api.SignalDone), "put NodeClaim Request Usage", endsIn(state.Done, 0)},
		{
			"terminated frees what it used, and ends its request", then(running, drain, signal(api.SignalDrained)), observe(compute.Terminated, ""),
			"put LedgerEntry Request Usage; delete InstanceIndex NodeClaim; emit NodeClaim Terminated, CapacityRequest Ended",
			func(s *scene) bool { return s.UsageOf("default").Idle() && committedCPUs(s) == 0 },
		},
		{
			"an interruption marks the offering, and degrades a filled request", running,
			func(s *scene) { s.Interrupt(s.claim, state.SpotInterrupted, "") },
			"put NodeClaim Request UnavailableOfferings Usage; emit NodeClaim Draining, CapacityRequest Degraded",
			func(s *scene) bool { return !s.request.NeedsLaunch(s.Now) },
		},
		{
			"a failed boot is launched again", launched, observe(compute.ShuttingDown, "Client.InternalError"),
			"put NodeClaim Request Usage; emit NodeClaim Draining",
			func(s *scene) bool {
				return s.request.NeedsLaunch(s.Now) && s.UsageOf("default").BootFailures.Failed == 1
			},
		},
		{
			"the third failed boot pauses the pool", then(failBoot, failBoot, launched), observe(compute.ShuttingDown, "Client.InternalError"),
			"put NodeClaim Request Usage; emit NodeClaim Draining, NodePool Paused",
			func(s *scene) bool { return s.UsageOf("default").BootFailures.Resume.After(s.Now) },
		},
		{"a new machine that EC2 does not show is kept", then(launched, notFound(time.Minute)), notFound(time.Minute), "put NodeClaim", nil},
		{
			"an old one is given up at the second miss", then(running, notFound(10*time.Minute)), notFound(time.Minute),
			"put LedgerEntry Request Usage; delete InstanceIndex NodeClaim; emit NodeClaim Draining, CapacityRequest Degraded, NodeClaim Terminated, CapacityRequest Ended", nil,
		},
		{
			"a request's machine expires", running,
			func(s *scene) {
				s.Advance(24 * time.Hour)
				s.ApplyClaimTimeouts(s.claim)
			},
			"put NodeClaim Request Usage; emit NodeClaim Draining", endsIn(state.Expired, 5*time.Minute),
		},
		{"drift ends nothing", running, drift("AMIDrift"), "put NodeClaim Usage; emit NodeClaim Drifted", func(s *scene) bool { return s.claim.Active() }},
		{"the same drift changes nothing", then(running, drift("AMIDrift")), drift("AMIDrift"), "nothing", nil},
		{"drift clears", then(running, drift("AMIDrift")), drift(""), "put NodeClaim Usage; emit NodeClaim DriftCleared", nil},
	})
}
