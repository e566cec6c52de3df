package state_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

func send(name, spec string, after time.Duration) func(*scene) {
	return func(s *scene) {
		s.Advance(after)
		_ = s.ApplyRequest(s.ParseRequest(name, spec), s.Options()) // the change shows a refusal
	}
}

func requestTimeouts(after time.Duration) func(*scene) {
	return func(s *scene) {
		s.Advance(after)
		s.ApplyRequestTimeouts(s.request)
	}
}

func unschedulable(code, message string) func(*scene) {
	return func(s *scene) { s.MarkUnschedulable(s.request, state.Reason{Code: code, Message: message}, "key") }
}

func deleteRequest(name string) func(*scene) { return func(s *scene) { s.DeleteRequest(name) } }

func inPhase(phase api.Phase) func(*scene) bool {
	return func(s *scene) bool { return s.request.Phase == phase }
}

func TestRequestTransitions(t *testing.T) {
	runTransitions(t, []transition{
		{"a new request is accepted", accepted, send("new", "", 0), "put Request; emit CapacityRequest Accepted", nil},
		{"the same copy changes nothing", accepted, send("job", requestSpec, 0), "nothing", nil},
		{"an older copy changes nothing", accepted, send("job", "resources: {cpu: 2}, lease: 9h", -time.Second), "nothing", nil},
		{"another spec changes nothing", accepted, send("job", "resources: {cpu: 4}", time.Second), "nothing", nil},
		{
			"a later copy renews the lease", running, send("job", requestSpec, time.Minute), "put Request; emit CapacityRequest Renewed",
			func(s *scene) bool { return s.request.LeaseEnd().Equal(s.Now.Add(time.Hour)) },
		},
		{
			"a Delete of an unknown name leaves a tombstone", accepted, deleteRequest("new"), "put Request",
			func(s *scene) bool { return !s.Requests["new"].Visible() },
		},
		{
			"a request that comes after its Delete never launches", deleteRequest("new"), send("new", "", 0), "put Request; emit CapacityRequest Ended",
			func(s *scene) bool { return !s.Requests["new"].NeedsLaunch(s.Now) },
		},
		{
			"a Delete ends a request that has no machines", accepted, deleteRequest("job"),
			"put Request; emit CapacityRequest Ended, CapacityRequest Deleted", inPhase(api.Ended),
		},
		{"a Delete waits for machines", running, deleteRequest("job"), "put Request", inPhase(api.Fulfilled)},
		{"a second Delete changes nothing", then(running, deleteRequest("job")), deleteRequest("job"), "nothing", nil},
		{"just before the deadline", accepted, requestTimeouts(30*time.Minute - 1), "nothing", inPhase(api.Pending)},
		{"at the deadline", accepted, requestTimeouts(30 * time.Minute), "put Request; emit CapacityRequest Failed", inPhase(api.Failed)},
		{"a filled request has no deadline", running, requestTimeouts(30 * time.Minute), "nothing", nil},
		{"ten minutes before the lease ends", running, requestTimeouts(50 * time.Minute), "put Request; emit CapacityRequest Expiring", nil},
		{"that warning is given once", then(running, requestTimeouts(50*time.Minute)), requestTimeouts(time.Minute), "nothing", nil},
		{
			"the lease ends", running, requestTimeouts(time.Hour), "put Request",
			func(s *scene) bool { return s.request.Termination.Reason == state.LeaseExpired },
		},
		{"waiting joins the pending queue", accepted, unschedulable("A", "x"), "put PendingEntry Request; emit CapacityRequest Waiting", nil},
		{"the same reason writes nothing", unschedulable("A", "x"), unschedulable("A", "x"), "nothing", nil},
		{"a new reason is an event", unschedulable("A", "x"), unschedulable("B", "x"), "put PendingEntry Request; emit CapacityRequest Waiting", nil},
		{"a new message is no event", unschedulable("A", "x"), unschedulable("A", "y"), "put PendingEntry Request", nil},
		{
			"a Delete leaves the pending queue", unschedulable("A", "x"), deleteRequest("job"),
			"put Request; delete PendingEntry; emit CapacityRequest Ended, CapacityRequest Deleted", nil,
		},
	})
}

func TestANameIsTakenOnlyByAnotherSpec(t *testing.T) {
	for spec, want := range map[string]error{
		"resources: {cpu: 2000m, memory: 1024Mi}, lease: 5h": nil,
		"resources: {cpu: 2, memory: 2Gi}":                   state.ErrNameTaken,
		"resources: {cpu: 2, memory: 1Gi}, count: 2":         state.ErrNameTaken,
	} {
		w := fixture.New(t)
		w.AddRequest("job", "resources: {cpu: 2, memory: 1Gi}")
		if err := w.AdmitRequest(w.ParseRequest("job", spec)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", spec, err, want)
		}
	}
}
