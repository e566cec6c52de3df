package actions

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (w *world) startFor(d time.Duration) int64 {
	run := workflow(1)
	run.Duration = d
	return w.GitHub.Start(run)[0]
}

func TestAJobSurvivesTheRemovalOfItsBusyRunner(t *testing.T) {
	for name, test := range map[string]struct {
		apply   func(*world)
		removed int
	}{
		"a machine that signals busy is not even removed": {func(*world) {}, 0},
		"one that does not is given time":                 {func(w *world) { w.useOwnScript() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				test.apply(w)
				w.GitHub.Machines.Boot = 10 * time.Second
				cancelled := w.start(1)
				w.Settle()
				unheardOf := workflow(1)
				unheardOf.Duration, unheardOf.Faults = time.Hour, &githubsim.Faults{Omit: 1}
				ids := w.GitHub.Start(unheardOf)
				webhook := w.holdWebhooks()
				w.GitHub.Cancel(cancelled...)
				w.Advance(15 * time.Second) // the runner takes the other job, and GitHub still calls it idle
				webhook.release()
				w.Advance(70 * time.Minute)
				if removed := w.GitHub.Stats().RemovedBusy; removed != test.removed {
					w.T.Errorf("%d busy runners were removed", removed)
				}
				w.expectConclusion("success", ids...)
				w.expectMachines(1, 1)
				w.expectNothingLeft()
			})
		})
	}
}

func TestAMachineThatHangsIsEnded(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Hung = func(string) bool { return true }
		id := w.startFor(5 * time.Minute)
		w.Settle()
		w.GitHub.SetFaults(githubsim.Faults{Omit: 1})
		w.Advance(16 * time.Minute)
		w.expectConclusion("success", id)
		w.expectNothingLeft()
	})
}

func TestAnInterruptedJobShowsTheCauseAndCostsWhatItsMachineDid(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("rerunInterrupted: true")...)
		id := w.startFor(time.Hour)
		w.Advance(30 * time.Minute)
		first, _, _ := w.machineOf(id)
		if !w.Cloud.EC2.InterruptSpot(first.ID) {
			w.T.Fatalf("a job that would be rerun got %+v", first)
		}
		w.Advance(5 * time.Second)
		w.expectReason(id, "SpotInterrupted", first.ID)
		w.Advance(20 * time.Minute)
		w.expectConclusion("failure", id)
		w.expectReason(id, "SpotInterrupted", first.ID)
		byRequest := must(w.store.Cost(w.T.Context(), state.ByRequest, time.Now())).Items
		if cost := w.job(id).Cost.Dollars(); math.Abs(cost/byRequest[0].Dollars-1) > 0.01 && math.Abs(cost/byRequest[1].Dollars-1) > 0.01 {
			w.T.Errorf("the job cost %f, and the requests %+v", cost, byRequest)
		}
		if again, _, _ := w.machineOf(w.GitHub.Jobs()[1].ID); again.CapacityType != ec2sim.OnDemand {
			w.T.Errorf("the rerun got %+v", again)
		}
	})
}

func TestMaintenanceEndsOnlyAJobThatRunsIntoItAndThatIsRerun(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("rerunInterrupted: true", "spot: false")...)
		short, long := w.startFor(20*time.Minute), w.startFor(90*time.Minute)
		w.Advance(time.Minute)
		for _, m := range w.live() {
			w.Cloud.EC2.ScheduleRetirement(m.ID, time.Hour)
		}
		w.Advance(3 * time.Hour)
		w.expectConclusion("success", short)
		w.expectReason(long, "ScheduledMaintenance", "was ended during the job")
		if jobs := w.GitHub.Jobs(); len(jobs) != 3 || jobs[2].Conclusion != "success" {
			w.T.Errorf("the jobs are %+v", jobs)
		}
	})
}

func TestAJobThatFinishesWithinSpotsWarningIsNoFailure(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("spot: true")...)
		id := w.startFor(100 * time.Second)
		w.Advance(5 * time.Second)
		if !w.Cloud.EC2.InterruptSpot(w.live()[0].ID) {
			w.T.Fatal("the machine is not spot")
		}
		w.Advance(5 * time.Minute)
		w.expectConclusion("success", id)
		w.expectReason(id, "", "")
		w.expectNothingLeft()
	})
}

func TestAJobThatWouldNotBeRerunGetsOnDemand(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.start(1)[0]
		w.Settle()
		w.apply("[spot, on-demand]", "[spot]")
		other := w.start(1)[0]
		w.Settle()
		if got := w.job(id).CapacityType + " " + w.job(other).CapacityType; got != "on-demand spot" {
			w.T.Errorf("with and without on-demand in the pool, the jobs got %s", got)
		}
	})
}

func TestAJobThatIsHeardOfAfterItsRunnerIsForgottenDoesNotStayRunning(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Boot = 10 * time.Second
		id := w.startFor(time.Minute)
		w.Settle()
		webhook := w.holdWebhooks()
		w.GitHub.Intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/repos/") { // so nothing else tells of the job
				return nil, io.ErrUnexpectedEOF
			}
			return next.RoundTrip(r)
		}
		w.Advance(20 * time.Second)
		w.GitHub.SetFaults(githubsim.Faults{Omit: 1})
		w.Advance(5 * time.Minute)
		webhook.release()
		if w.Settle(); w.job(id).Phase != api.JobRunning || w.job(id).InstanceType != "" {
			w.T.Fatalf("the job is %+v", w.job(id))
		}
		w.GitHub.Intercept = nil
		w.Advance(5 * time.Minute)
		w.expectConclusion("success", id)
		w.expectNothingLeft()
	})
}

func TestAJobLeftQueuedByAnEndedRunStopsCostingMachines(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.start(1)[0]
		w.GitHub.Abandon(id)
		w.Advance(10 * time.Minute)
		if s := w.job(id); s.Phase != api.JobCompleted || s.Conclusion != "cancelled" {
			w.T.Errorf("the job is %+v", s)
		}
		w.expectNothingLeft()
		w.Advance(time.Hour)
		w.expectMachines(1, 1)
	})
}

func TestCostIsKeptByRepositoryAndWorkflowOverMidnight(t *testing.T) {
	scenario(t, func(w *world) {
		w.Advance(11 * time.Hour)
		for _, run := range []githubsim.Workflow{
			{Repository: "demo/app", Name: "CI", Count: 30, Duration: 4 * time.Minute},
			{Repository: "demo/app", Name: "Release", Count: 1, Duration: 90 * time.Minute},
			{Repository: "demo/web", Name: "CI", Count: 1, Duration: 5 * time.Hour}, // it still runs
		} {
			run.Labels = []string{linux}
			w.GitHub.Start(run)
		}
		w.Advance(2 * time.Hour)
		expect := func(by state.Dimension, since time.Time, hours map[string]float64) {
			report := must(w.store.Cost(w.T.Context(), by, since))
			for _, item := range report.Items {
				if math.Abs(item.Hours-hours[item.Name]) > 0.1 {
					w.T.Errorf("by %s since %s: %+v", by, since, item)
				}
				delete(hours, item.Name)
			}
			if len(hours) > 0 {
				w.T.Errorf("by %s since %s, there is no %v", by, since, hours)
			}
		}
		yesterday := time.Now().Add(-state.Day)
		expect(state.ByRepository, yesterday, map[string]float64{"demo/app": 3.5, "demo/web": 2})
		expect(state.ByWorkflow, yesterday, map[string]float64{"demo/app/CI": 2, "demo/app/Release": 1.5, "demo/web/CI": 2})
		expect(state.ByRepository, time.Now(), map[string]float64{"demo/app": 0.5, "demo/web": 1})
	})
}

// GitHub answers 404 about a private repository that has left the app's installation, and its jobs go on.
func TestAJobSurvivesTheAppLosingSightOfItsRepository(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("scope: Repository")...)
		id := w.startFor(time.Hour)
		w.Advance(time.Minute)
		w.GitHub.SetFaults(githubsim.Faults{Omit: 1})
		w.GitHub.Intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/repos/") {
				return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
			}
			return next.RoundTrip(r)
		}
		w.Advance(50 * time.Minute)
		if s := w.job(id); s.Phase != api.JobRunning || len(w.live()) != 1 {
			w.T.Fatalf("with %d machines, the job is %+v", len(w.live()), s)
		}
		w.Advance(20 * time.Minute)
		if there, here := w.GitHub.Jobs(id)[0], w.job(id); there.Conclusion != "success" || here.Phase != api.JobCompleted {
			w.T.Errorf("the job is %+v on GitHub, and stored as %+v", there, here)
		}
		w.expectNothingLeft()
	})
}

func TestJobsThatSignalFailedDoNotPauseThePool(t *testing.T) {
	scenario(t, func(w *world) {
		w.useOwnScript() // which never signals busy
		w.start(3)
		w.Advance(10 * time.Second)
		for _, m := range w.live() {
			signal := fmt.Sprintf("{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: %s, state: failed}}", m.ID)
			must(w.Cloud.SQS.Send(w.Deployment.QueueName(deployment.InstanceQueue), sqssim.SenderID(m.ID), signal))
		}
		w.Settle()
		next := w.start(1)[0]
		w.Advance(5 * time.Second)
		if s := w.job(next); s.Phase != api.JobRunning || len(w.live()) != 1 {
			w.T.Errorf("with %d machines, the next job is %+v", len(w.live()), s)
		}
	})
}
