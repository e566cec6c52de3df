package actions

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestAJobRunsOnAMachineOfItsOwnWithNoSchedule(t *testing.T) {
	scenario(t, func(w *world) {
		run := workflow(1)
		run.Labels, run.Duration = []string{"Fleetwright/Linux/CPU=8/memory=32Gi"}, time.Hour
		id := w.GitHub.Start(run)[0]
		w.Settle()
		machine, status := w.live()[0], w.job(id)
		if machine.VCPUs < 8 || machine.MemoryMiB < 32<<10 || status.Phase != api.JobRunning || status.Machine != machine.ID {
			w.T.Fatalf("the job is %+v, and its machine %+v", status, machine)
		}
		if p := must(w.client.RunnerProfile(w.T.Context(), "linux")).Status; p.Runners != 1 || p.BusyRunners != 1 || p.QueuedJobs != 0 {
			w.T.Errorf("the profile counts %+v", p)
		}
		w.Advance(time.Hour + time.Minute)
		w.expectConclusion("success", id)
		if status = w.job(id); math.Abs(float64(status.Cost)/float64(machine.HourlyPrice)-1) > 0.01 || status.InstanceType != machine.Type {
			w.T.Errorf("an hour on %s at %d microdollars is shown as %+v", machine.Type, machine.HourlyPrice, status)
		}
		w.expectMachines(1, 1)
		w.expectNothingLeft()
	})
}

func TestSixtyJobsSurviveAFifthOfTheirWebhooksFailing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		seeded(t, seed, func(w *world) {
			w.GitHub.SetFaults(githubsim.Faults{Drop: 0.2, Repeat: 0.1, Delay: 100 * time.Millisecond})
			run := workflow(60)
			run.Duration = time.Second
			ids := w.GitHub.Start(run)
			w.Advance(90 * time.Second)
			w.expectConclusion("success", ids...)
			w.expectMachines(60, 63)
			if w.fleets() > 30 {
				w.T.Errorf("seed %d took %d fleets", seed, w.fleets())
			}
			w.expectNothingLeft()
		})
	}
}

func TestJobsRunWhenNoWebhookArrives(t *testing.T) {
	for name, faults := range map[string]githubsim.Faults{"all fail": {Drop: 1}, "none is sent": {Omit: 1}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.GitHub.SetFaults(faults)
				var ids []int64
				for i := range 12 { // more than one minute's polling reaches
					run := workflow(2)
					run.Repository = fmt.Sprint("demo/app", i)
					ids = append(ids, w.GitHub.Start(run)...)
				}
				w.Advance(15 * time.Minute)
				for _, j := range w.GitHub.Jobs(ids...) {
					if j.Conclusion != "success" {
						w.T.Errorf("job %d is %s", j.ID, j.Status)
					}
				}
				w.expectMachines(24, 24)
				w.expectNothingLeft()
			})
		})
	}
}

func TestARefusedJobSaysWhyAndLaunchesNothing(t *testing.T) {
	scenario(t, func(w *world) {
		for _, test := range []struct {
			repository   string
			labels       []string
			reason, text string
		}{
			{"demo/app", []string{linux + "/cpu=64"}, "TooLarge", "allows 32"},
			{"demo/app", []string{linux + "/gpu=1"}, "TooLarge", "raise its maxResources"},
			{"demo/app", []string{linux + "/role=admin"}, "InvalidLabel", `cannot set "role"`},
			{"demo/app", []string{"gpu", linux}, "InvalidLabel", `no label "gpu"`},
			{"demo/app", []string{"fleetwright/windows"}, "ProfileNotFound", `"windows"`},
			{"other/app", []string{linux}, "RepositoryNotAllowed", "other/app"},
			{"demo/public", []string{linux}, "PublicRepository", "allowPublic"},
		} {
			id := w.GitHub.Start(githubsim.Workflow{Repository: test.repository, Public: test.repository == "demo/public", Labels: test.labels, Count: 1})[0]
			w.Settle()
			w.expectReason(id, test.reason, test.text)
		}
		w.GitHub.Start(githubsim.Workflow{Repository: "demo/app", Labels: []string{"ubuntu-latest"}, Count: 1})
		w.Advance(5 * time.Minute)
		if jobs := must(w.client.Jobs(w.T.Context(), 100)); len(jobs) != 7 {
			w.T.Errorf("%d jobs are stored, want only the 7 that name a profile", len(jobs))
		}
		w.expectMachines(0, 0)
	})
}

func TestARefusedJobRunsOnceTheProfileAllowsIt(t *testing.T) {
	scenario(t, func(w *world) {
		run := workflow(1)
		run.Labels = []string{linux + "/cpu=48"}
		id := w.GitHub.Start(run)[0]
		w.Settle()
		w.Send(deployment.NodeClassQueue, recipe("cpu: 32", "cpu: 64"))
		w.Settle()
		if s := w.job(id); s.Phase != api.JobRunning {
			w.T.Errorf("the job is %+v", s)
		}
	})
}

func TestAGatedJobGetsNoMachineUntilItIsApproved(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.SetFaults(githubsim.Faults{Repeat: 0.5, Delay: 20 * time.Second})
		run := workflow(20)
		run.Gated = true
		ids := w.GitHub.Start(run)
		w.Advance(10 * time.Second)
		w.GitHub.Approve(ids[:10]...) // while some of their "waiting" are still on the way
		w.Advance(5 * time.Minute)
		w.expectConclusion("success", ids[:10]...)
		w.expectReason(ids[19], "HeldByGitHub", "approval")
		w.expectMachines(10, 10)
	})
}

func TestCancellingEndsOnlyTheMachinesThatHaveNoJob(t *testing.T) {
	scenario(t, func(w *world) {
		long := workflow(3)
		long.Duration = time.Hour
		running := w.GitHub.Start(long)
		w.Settle()
		w.GitHub.Machines.Boot = 90 * time.Second
		cancelled := w.start(5)
		w.Settle()
		w.expectReason(cancelled[0], "Booting", "has its secret")
		w.GitHub.Cancel(cancelled...)
		w.Advance(30 * time.Second) // far less than the pool's grace period
		if machines, runners := len(w.live()), len(w.GitHub.Runners()); machines != 3 || runners != 3 {
			w.T.Errorf("%d machines and %d registrations are left, want 3 of each", machines, runners)
		}
		w.Advance(time.Hour)
		w.expectConclusion("success", running...)
		w.expectNothingLeft()
	})
}

func TestARunnerThatAnUnheardOfJobTookIsKeptAndReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Boot = 30 * time.Second
		cancelled := w.start(1)
		w.Settle()
		thief := workflow(1)
		thief.Duration, thief.Faults = time.Hour, &githubsim.Faults{Omit: 1}
		stolen := w.GitHub.Start(thief)
		w.GitHub.SetFaults(githubsim.Faults{Delay: time.Nanosecond})
		w.GitHub.Cancel(cancelled...)
		w.GitHub.Machines.Boot = 0 // it connects before the cancellation is heard of
		w.Settle()
		next := w.start(1)
		w.Advance(70 * time.Minute)
		w.expectConclusion("success", next...)
		if j := w.GitHub.Jobs(stolen...)[0]; j.Conclusion != "success" {
			w.T.Errorf("the job that took the runner ended in %s", j.Conclusion)
		}
		w.expectMachines(2, 2)
		w.expectNothingLeft()
	})
}

func TestLimitsHoldJobsBackAndSaySo(t *testing.T) {
	for name, test := range map[string]struct {
		edits        []string
		reason, text string
	}{
		"the profile's": {inProfile("maxRunners: 3"), "MaxRunners", "raise spec.maxRunners"},
		"the pool's":    {[]string{"nodes: 100", "nodes: 3"}, "LimitReached", "github"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.apply(test.edits...)
				ids := w.start(10)
				w.Advance(30 * time.Second)
				w.expectMachines(3, 3)
				i := slices.IndexFunc(w.GitHub.Jobs(), func(j githubsim.Job) bool { return j.Status == githubsim.Queued })
				w.expectReason(ids[i], test.reason, test.text)
				w.Advance(6 * time.Minute)
				w.expectConclusion("success", ids...)
				w.expectMachines(10, 10)
				w.expectNothingLeft()
			})
		})
	}
}

func TestAPoolWithoutLimitsGetsNoRequest(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply("  limits:\n    nodes: 100\n    hourlyPrice: 50\n", "")
		id := w.start(1)[0]
		w.Advance(time.Minute)
		w.expectReason(id, "NodePoolUnlimited", "spec.limits")
		w.expectMachines(0, 0)
		w.apply()
		w.Advance(2 * time.Minute)
		w.expectConclusion("success", id)
	})
}

func TestMachinesThatNeverListenAreReplacedEverMoreSlowly(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Broken = func(string) bool { return true }
		ids := w.start(5)
		w.Advance(3 * time.Hour)
		w.expectMachines(5, 30)
		if s := w.job(ids[4]); s.Reason == "" {
			w.T.Errorf("the job is %+v", s)
		}
		w.GitHub.Machines.Broken = nil
		w.apply("50Gi", "60Gi")
		w.Advance(5 * time.Minute)
		w.expectConclusion("success", ids...)
		w.expectNothingLeft()
	})
}

func TestRunnersJoinTheirGroupOrRepository(t *testing.T) {
	for field, want := range map[string]string{"runnerGroup: CI": "demo 2", "scope: Repository": "demo/app 1"} {
		t.Run(field, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.GitHub.PutGroup("demo", githubsim.Group{Name: "ci"})
				w.apply(inProfile(field)...)
				w.GitHub.Machines.Boot = 30 * time.Second
				ids := w.start(2)
				w.Settle()
				if r := w.GitHub.Runners()[0]; fmt.Sprint(r.Scope, " ", r.Group) != want || !slices.Equal(r.Labels, []string{linux}) {
					w.T.Errorf("the runner is %+v", r)
				}
				w.GitHub.Cancel(ids[0])
				w.Advance(3 * time.Minute)
				w.expectConclusion("success", ids[1])
				w.expectNothingLeft()
			})
		})
	}
}

func TestARefusedRegistrationIsNamedAndNotPaidForAgainAndAgain(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("runnerGroup: misspelt")...)
		id := w.start(1)[0]
		w.Advance(time.Hour)
		w.expectReason(id, "RunnersFailing", `no runner group "misspelt"`)
		w.expectMachines(3, 10)
		if n := len(w.live()); n > 0 {
			w.T.Errorf("%d machines wait for a secret that will not come", n)
		}
	})
}

func TestGitHubsRateLimitIsObeyed(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Throttle(5 * time.Minute)
		ids := w.start(1)
		w.Advance(10 * time.Second)
		refused := w.GitHub.Stats().RateLimited
		w.Restart() // the pause is in the table, not in one process
		ids = append(ids, w.start(30)...)
		w.Advance(4 * time.Minute)
		w.expectReason(ids[30], "RateLimited", "no calls until")
		w.expectMachines(1, 1)
		w.Advance(4 * time.Minute)
		w.expectConclusion("success", ids...)
		if total := w.GitHub.Stats().RateLimited; refused == 0 || total != refused {
			w.T.Errorf("GitHub refused %d calls, and then %d more", refused, total-refused)
		}
	})
}

func TestAnInterruptedRunIsRepeatedOnceIfTheProfileSaysSo(t *testing.T) {
	for rerun, attempts := range map[bool]int{false: 1, true: 2} {
		t.Run(fmt.Sprint(rerun), func(t *testing.T) {
			scenario(t, func(w *world) {
				w.apply(append(inProfile(fmt.Sprint("rerunInterrupted: ", rerun)), "[spot, on-demand]", "[spot]")...)
				run := workflow(2)
				run.Duration = 30 * time.Minute // the other job keeps the run going after the first has failed
				w.GitHub.Start(run)
				for range 2 {
					w.Advance(5 * time.Minute)
					if machines := w.live(); len(machines) > 0 {
						w.Cloud.EC2.InterruptSpot(machines[0].ID)
					}
					w.Advance(35 * time.Minute)
				}
				w.Advance(30 * time.Minute)
				failed := slices.DeleteFunc(w.GitHub.Jobs(), func(j githubsim.Job) bool { return j.Conclusion != "failure" })
				if jobs := w.GitHub.Jobs(); len(failed) != attempts || len(jobs) != 1+attempts {
					w.T.Errorf("the jobs are %+v", jobs)
				}
				w.expectNothingLeft()
			})
		})
	}
}

func TestAJobOutlivesItsProfileAndGitHubsSilence(t *testing.T) {
	scenario(t, func(w *world) {
		run := workflow(1)
		run.Duration = 5*time.Hour + 50*time.Minute
		ids := w.GitHub.Start(run)
		w.GitHub.SetFaults(githubsim.Faults{Omit: 1})
		w.Settle()
		w.Send(deployment.NodeClassQueue, "{apiVersion: fleetwright/v1, kind: Delete, target: {kind: RunnerProfile, name: linux}}")
		w.Advance(6*time.Hour + 10*time.Minute)
		w.expectConclusion("success", ids...)
		w.expectNothingLeft()
	})
}

func TestAJobThatHangsLosesItsMachineAfterTheTimeout(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile("jobTimeout: 10m")...)
		run := workflow(1)
		run.Duration = 24 * time.Hour
		ids := w.GitHub.Start(run)
		w.Advance(time.Hour)
		w.expectConclusion("failure", ids...)
		w.expectReason(ids[0], "JobTimeout", `jobTimeout of RunnerProfile "linux"`)
		if m := w.Cloud.EC2.Instances()[0]; m.TerminatedBy != ec2sim.ByAPI || m.Ended.Sub(m.Launched) < 40*time.Minute {
			w.T.Errorf("the machine is %+v", m)
		}
		w.expectNothingLeft()
	})
}

// standby is the edit that keeps two machines ready.
var standby = []string{"  limits:\n", "  standby: {count: 2, resources: {cpu: 2, memory: 8Gi}}\n  limits:\n"}

func TestAJobTakesAStandbyMachine(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(standby...)
		w.Advance(10 * time.Minute)
		waiting := w.live()
		id := w.start(1)[0]
		w.Settle()
		if j := w.GitHub.Jobs(id)[0]; !j.Started.Equal(j.Created) || !slices.ContainsFunc(waiting, func(m ec2sim.Instance) bool { return m.ID == j.Runner }) {
			w.T.Fatalf("with %d standbys, the job is %+v", len(waiting), j)
		}
		w.Advance(2 * time.Minute)
		if s := w.job(id); s.Cost > s.HourlyPrice/50 {
			w.T.Errorf("a minute's job is charged for the time that its machine stood by: %+v", s)
		}
		if n := len(w.live()); n != 2 {
			w.T.Errorf("%d machines stand by afterwards", n)
		}
	})
}

func TestTheLargestRunnerSetFitsInOneItem(t *testing.T) {
	scenario(t, func(w *world) {
		random, set := rand.New(rand.NewPCG(1, 1)), &state.RunnerSet{Profile: "largest"}
		moment := func() time.Time { return time.Now().Add(time.Duration(random.Int64N(int64(time.Hour)))) }
		id := func() int64 { return 6e10 + random.Int64N(1e7) }
		for range runners.MaxQueued {
			repository := fmt.Sprint("demo/service-", random.IntN(200))
			set.Queued = append(set.Queued, state.QueuedJob{
				ID: id(), Repository: repository, Label: linux, Created: moment().Truncate(time.Second), Since: moment(), Checked: moment(), Requested: true,
			})
		}
		for i := range 2000 {
			r := &state.Runner{Request: fmt.Sprint("gh-", id(), "-", i), Phase: state.RunnerBusy, Since: moment(), FirstLaunch: moment()}
			r.Target, r.RunnerID, r.Job = state.RunnerTarget{Scope: "demo", Label: linux}, id(), id()
			r.Repository, r.Checked = fmt.Sprint("demo/service-", random.IntN(200)), moment()
			r.Machine = state.RunnerMachine{ID: fmt.Sprintf("i-0%016x", random.Uint64()), InstanceType: "m7a.large", Since: moment()}
			set.Runners = append(set.Runners, r)
		}
		if err := w.store.Commit(w.T.Context(), state.Change{Puts: []state.Record{set}}, time.Now()); err != nil {
			w.T.Error(err)
		}
	})
}
