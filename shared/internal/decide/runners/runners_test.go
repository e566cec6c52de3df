package runners_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

const linux = "fleetwright/linux"

// set is the profile linux, on a pool that is ready.
type set struct {
	runners.Set
	budget state.GitHubBudget
}

func newSet(t *testing.T, more string) *set {
	w := fixture.New(t)
	w.AddClass("default", "")
	w.AddPool("github", "limits: {cpu: 10000}", "")
	w.ApplyProfile(w.Parse(api.KindRunnerProfile, "linux", "nodePool: github, repositories: [demo/*], "+more).Manifest.(*api.RunnerProfile), w.Options())
	return &set{Set: runners.Set{RunnerSet: &state.RunnerSet{Profile: "linux"}, Config: w.Snapshot, Now: w.Now}}
}

func (s *set) report(id int64, phase api.JobPhase, runner string) {
	job := &state.Job{JobReport: state.JobReport{ID: id, Repository: "demo/app", Labels: []string{linux}, Phase: phase, RunnerName: runner, Created: s.Now}}
	s.Track(job)
}

func (s *set) queue(ids ...int64) {
	for _, id := range ids {
		s.report(id, api.JobQueued, "")
	}
}

func (s *set) scale() int { return len(s.Scale(&s.budget)) }

// launch gives each requested runner the machine m1, m2 and so on.
func (s *set) launch() {
	for i, r := range s.Runners {
		if r.Phase == state.RunnerRequested {
			request := &state.Request{Phase: api.Pending, FirstLaunch: s.Now}
			s.Observe(r, runners.Observation{Request: request, Claim: &state.NodeClaim{ID: fmt.Sprint("m", i+1)}})
		}
	}
}

// answer gives every call that is due one answer, and returns how many secrets that delivers.
func (s *set) answer(a runners.Answer) (delivered int) {
	for _, call := range s.TakeCalls(&s.budget) {
		if s.Finish(runners.Result{Call: call, Answer: a}, &s.budget) {
			delivered++
		}
	}
	return delivered
}

// idle returns a set with that many queued jobs, each with a runner that has its secret.
func idle(t *testing.T, jobs int64) *set {
	s := newSet(t, "")
	for id := range jobs {
		s.queue(id + 1)
	}
	s.scale()
	s.launch()
	s.answer(runners.Succeeded)
	s.Now = s.Now.Add(5 * time.Second)
	return s
}

func (s *set) phases() string {
	var phases []string
	for _, r := range s.Runners {
		phases = append(phases, string(r.Phase))
	}
	return strings.Join(phases, " ")
}

func TestRunnersAreCountedAndNotPaired(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*set)
		want string
	}{
		"a repeated webhook asks for nothing":        {func(s *set) { s.queue(1, 2) }, "Idle Idle"},
		"a job marks the runner that it names":       {func(s *set) { s.report(1, api.JobRunning, "m2") }, "Idle Busy"},
		"a job's end leaves its namesake alone":      {func(s *set) { s.report(1, api.JobCompleted, "m2") }, "Idle Busy"},
		"an unheard-of job's runner is replaced":     {func(s *set) { s.report(9, api.JobRunning, "m1") }, "Busy Idle Requested"},
		"a job on someone else's runner frees one":   {func(s *set) { s.report(1, api.JobRunning, "theirs") }, "Idle Deregistering"},
		"a job that goes back to its gate frees one": {func(s *set) { s.report(2, api.JobWaiting, "") }, "Idle Deregistering"},
		"a runner that takes no job is given up":     {func(s *set) { s.Now = s.Now.Add(15 * time.Minute) }, "Deregistering Deregistering"},
		"the runner with no machine goes first": {func(s *set) {
			s.queue(3)
			s.scale()
			s.report(1, api.JobCompleted, "")
		}, "Idle Idle Releasing"},
	} {
		t.Run(name, func(t *testing.T) {
			s := idle(t, 2)
			test.then(s)
			if s.scale(); s.phases() != test.want {
				t.Errorf("the runners are %s, want %s", s.phases(), test.want)
			}
		})
	}
}

func TestARunnerIsRemovedOnlyOnceGitHubHasLetItGo(t *testing.T) {
	for answer, want := range map[runners.Answer]string{
		runners.Succeeded: "Removed", runners.NotFound: "Removed", runners.Conflict: "Busy",
		runners.NoAnswer: "Deregistering", runners.Refused: "Deregistering", runners.RateLimited: "Deregistering",
	} {
		s := idle(t, 1)
		s.report(1, api.JobCompleted, "")
		s.scale()
		s.answer(answer)
		s.Now = s.Now.Add(time.Hour)
		if s.scale(); s.phases() != want {
			t.Errorf("an hour after answer %d, the runner is %s, want %s", answer, s.phases(), want)
		}
	}
}

func TestAMachineThatItsRequestReplacesCountsAgainstMaxRunners(t *testing.T) {
	s := newSet(t, "maxRunners: 1")
	s.queue(1, 2)
	s.scale()
	s.launch()
	s.answer(runners.Succeeded)
	lost, r := runners.Observation{Request: &state.Request{Phase: api.Pending}}, s.Runners[0]
	s.Observe(r, lost)
	s.scale()
	s.answer(runners.Succeeded)
	s.Observe(r, lost)
	if s.phases() != "Requested" {
		t.Errorf("the runners are %s", s.phases())
	}
}

func TestASecretIsDeliveredOnce(t *testing.T) {
	s := newSet(t, "")
	s.queue(1)
	s.scale()
	s.launch()
	first := s.TakeCalls(&s.budget)[0]
	if calls := s.TakeCalls(&s.budget); len(calls) > 0 {
		t.Error("a second worker took a call that is leased")
	}
	result := runners.Result{Call: first, Answer: runners.Succeeded}
	if !s.Finish(result, &s.budget) || s.Finish(result, &s.budget) {
		t.Error("a result must deliver the first time that it is applied, and only then")
	}
	s.Now = s.Now.Add(time.Hour)
	if slices.ContainsFunc(s.TakeCalls(&s.budget), runners.Call.Registers) {
		t.Error("the machine is registered again")
	}
}

func TestRegistrationsKeepToGitHubsRate(t *testing.T) {
	s := newSet(t, "maxRunners: 2000")
	for id := range int64(1000) {
		s.queue(id + 1)
	}
	var perSecond []int
	for range 8 * 60 {
		s.scale()
		s.launch()
		perSecond = append(perSecond, s.answer(runners.Succeeded))
		s.Now = s.Now.Add(time.Second)
	}
	for i := range perSecond[60:] {
		inMinute := 0
		for _, n := range perSecond[i : i+61] {
			inMinute += n
		}
		if inMinute > 180 {
			t.Fatalf("%d registrations in the minute from second %d", inMinute, i)
		}
	}
	if n := strings.Count(s.phases(), "Idle"); n != 1000 {
		t.Errorf("%d runners after eight minutes", n)
	}
}

func TestRequestsAreBatchedOnlyInABurst(t *testing.T) {
	s := newSet(t, "")
	var sent []int
	for id := range int64(8) {
		s.queue(id + 1)
		sent = append(sent, s.scale())
	}
	s.Now = s.WakeAt
	if sent = append(sent, s.scale()); !slices.Equal(sent, []int{1, 1, 1, 1, 0, 0, 0, 0, 4}) {
		t.Errorf("the batches are %v", sent)
	}
}

func TestChecksGoToTheLongestUncheckedAndGrowApart(t *testing.T) {
	s := newSet(t, "")
	s.queue(1, 2, 3)
	for _, step := range []struct {
		after time.Duration
		want  []int64
	}{{10 * time.Second, nil}, {time.Minute, []int64{1, 2}}, {time.Minute, []int64{3, 1}}, {3 * time.Hour, []int64{2, 1}}, {time.Minute, []int64{3}}} {
		s.Now = s.Now.Add(step.after)
		if got := s.TakeChecks(2); !slices.Equal(got, step.want) {
			t.Errorf("%s later: %v, want %v", step.after, got, step.want)
		}
	}
}

func TestAReportIsBelievedVerifiedOrIgnored(t *testing.T) {
	for _, test := range []struct {
		stored, reported api.JobPhase
		unverified       bool
		want             string
	}{
		{"", api.JobQueued, false, "Queued"},
		{"", api.JobQueued, true, "verify"},
		{api.JobQueued, api.JobWaiting, false, "verify"},
		{api.JobWaiting, api.JobQueued, false, "verify"},
		{api.JobWaiting, api.JobRunning, false, "Running"},
		{api.JobRunning, api.JobQueued, true, "Running"},
		{api.JobCompleted, api.JobRunning, false, "Completed"},
	} {
		job, report := &state.Job{JobReport: state.JobReport{Phase: test.stored}}, state.JobReport{Phase: test.reported, Unverified: test.unverified}
		got := "verify"
		if !runners.NeedsVerifying(job, report) {
			runners.UpdateJob(job, report)
			got = string(job.Phase)
		}
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
