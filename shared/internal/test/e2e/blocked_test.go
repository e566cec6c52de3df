package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestAProtectedOrphanIsReportedOnceAndHurriesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		time.Sleep(time.Minute) // the machines of a launch that has only just closed are spared
		orphan := must(w.Cloud.EC2.LaunchForeign(ec2sim.Foreign{Tags: w.live()[0].Tags}))
		w.Cloud.EC2.Protect(orphan, true)
		w.Advance(25 * time.Minute)
		want(t, "the tries", w.Count("sweep", "TerminateInstances"), 3)
		want(t, "the Orphaned events", len(w.Events(api.InstanceOrphaned)), 0)
		reports := details[api.Stray](w, api.InstanceUnknown)
		if len(reports) != 1 || len(w.config().Heartbeat().Unknown) != 1 {
			t.Fatalf("the reports are %v", reports)
		}
		wantText(t, reports[0].Message, "termination protection")

		w.Cloud.EC2.Protect(orphan, false)
		w.Advance(10 * time.Minute)
		w.wantMachines(1, 2)
		want(t, "the Orphaned events", len(w.Events(api.InstanceOrphaned)), 1)
		want(t, "the machines that status names", len(w.config().Heartbeat().Unknown), 0)
	})
}

func TestAFailedDestroyDoesNotBlockLaunches(t *testing.T) {
	for _, action := range []string{"DescribeInstances", "TerminateInstances", "DeleteInstanceProfile"} {
		t.Run(action, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(), request("job"))
				err := w.destroy("true", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if call.Action == action {
						return serverError(call, serve)
					}
					return serve(), nil
				})
				if err == nil {
					t.Fatal("the destroy went ahead")
				}
				wantText(t, err.Error(), "Destroy again")
				w.apply(request("next"))
				w.wantFilled("next")
			})
		})
	}
}

func TestStaticMachinesThatExitAtOncePauseTheirPool(t *testing.T) {
	for name, lines := range map[string][]string{"ready once running": nil, "with a ready Signal": {".readyTimeout: 5m"}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool(append(lines, "replicas: 1")...))
				for range 3 {
					w.apply(signal(w.live()[0].ID, api.SignalReady))
					w.apply(signal(w.live()[0].ID, api.SignalDone))
				}
				w.wantMachines(0, 3)
				wantCondition(t, w.pool("default").Status.Conditions, api.NodeRegistrationHealthy, api.False, "BootFailed", "signalled done, only")

				// One that stays up ends the run of failures, and may then signal done as often as it likes.
				w.Advance(4 * time.Minute)
				for range 4 {
					w.apply(signal(w.live()[0].ID, api.SignalReady))
					w.Advance(3 * time.Minute)
					want(t, "whether it is healthy", w.pool("default").Status.Conditions.IsTrue(api.NodeRegistrationHealthy), true)
					w.apply(signal(w.live()[0].ID, api.SignalDone))
				}
				want(t, "the pauses", len(w.Events(api.NodePoolPaused)), 1)
			})
		})
	}
}

func TestAnExpiryShorterThanABootHaltsTheRoll(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("replicas: 1", "disruption: {onDrift: Replace}", ".expireAfter: 30s", ".readyTimeout: 10m", ".terminationGracePeriod: 0s"))
		w.apply(signal(w.live()[0].ID, api.SignalReady))
		w.Advance(2 * time.Minute)
		w.wantMachines(1, 4)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "RollHalted", "expireAfter of 30s")
		w.Advance(time.Hour)
		want(t, "whether the first machine, which has had its time to get room, is live", w.launched()[0].Live(), false)
	})
}

func TestOnLossEndReleasesTheRestOfAGroup(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+spotOnly, ".readyTimeout: 5m"), request("group", "count: 30", "onLoss: End", "lease: 1d"))
		w.Cloud.EC2.InterruptSpot(w.live()[0].ID)
		w.Advance(121 * time.Second)
		w.wantMachines(30, 31) // while it is Pending, the machine is replaced
		for _, m := range w.live() {
			w.send(signal(m.ID, api.SignalReady))
		}
		w.apply(signal(w.live()[0].ID, api.SignalDone)) // and one that is done is no loss
		w.wantMachines(29, 31)
		want(t, "the lease", w.request("group").LeaseEnd.Sub(w.launched()[0].Launched).Round(time.Minute), 24*time.Hour)

		lost := w.live()[0].ID
		w.Cloud.EC2.InterruptSpot(lost)
		w.Advance(121 * time.Second)
		w.wantMachines(0, 31)
		want(t, "the lease's end", w.wantRequest("group", api.Ended, "MachineLost", lost, "SpotInterrupted").LeaseEnd, time.Time{})
		want(t, "the Degraded events", len(w.Events(api.RequestDegraded)), 1)
	})
}

func TestAnUnansweredLaunchShowsItsError(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool())
		w.on("CreateFleet", serverError)
		w.apply(request("job"))
		w.wantRequest("job", api.Pending, "Launching", "the last attempt", "Internal")
	})
}

func TestARequestSaysWhatItCanNeverHave(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool("limits: {cpu: 8}"))
		w.apply(request("whole", "count: 5", "allOrNothing: true"), request("large", "resources: {cpu: 16}"))
		w.apply(request("disk", "resources: {ephemeral-storage: 500Gi}"), request("many", "count: 5"))
		w.wantRequest("whole", api.Pending, "LimitReached", "can never fit")
		w.wantRequest("large", api.Pending, "LimitReached", "can never fit")
		w.wantRequest("many", api.Pending, "LimitReached", "never", "at once")
		w.wantRequest("disk", api.Pending, "NoInstanceTypeFits", "blockDeviceMappings")
	})
}
