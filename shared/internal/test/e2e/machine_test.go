package e2e

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
)

const (
	readyTimeout = ".readyTimeout: 5m"
	grace        = ".terminationGracePeriod: 10m"
)

func TestARequestIsPendingUntilItsMachinesSignalReady(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(readyTimeout), request("job", "count: 2"))
		first, second := w.live()[0].ID, w.live()[1].ID
		w.apply(signal(first, api.SignalReady))
		w.wantRequest("job", api.Pending, "Booting", "1 of 2")

		w.apply(signal(first, api.SignalDone)) // it has done its work, so it is not replaced
		w.Advance(5 * time.Minute)
		w.wantRequest("job", api.Pending, "Booting", "ReadyTimeout", second)
		w.wantMachines(1, 3)
		w.apply(signal(w.live()[0].ID, api.SignalReady))
		w.wantFilled("job")
		want(t, "the number of Draining events", len(w.Events(api.NodeClaimDraining)), 1)
	})
}

func TestASignalThatOutrunsRecordIsKept(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(readyTimeout))
		w.crashAfter("CreateFleet")
		w.apply(request("job"))
		w.apply(signal(w.live()[0].ID, api.SignalReady))
		w.Advance(15 * time.Minute)
		w.wantFilled("job")
		w.wantMachines(1, 1)
	})
}

func TestAnEndingWaitsForDrainedOrTheGracePeriod(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(grace), request("job", "count: 2"))
		prompt := w.live()[0].ID
		w.apply(signal(prompt, api.SignalDrained)) // nobody has asked it to
		w.apply(deletion(api.KindRequest, "job"))
		want(t, "the number of Draining events", len(w.Events(api.NodeClaimDraining)), 2)
		wantCondition(t, w.claim(prompt).Status.Conditions, api.Draining, api.True, "Deleted")
		w.wantMachines(2, 2)

		w.apply(signal(prompt, api.SignalDrained))
		w.Advance(9 * time.Minute)
		w.wantMachines(1, 2)
		w.Advance(time.Minute)
		w.wantMachines(0, 2)
		w.wantRequest("job", api.Ended, "Deleted")
	})
}

func TestThreeFailedBootsPauseThePoolWithBackoff(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.EC2.FailBoots(100, ec2sim.KMSFailure)
		w.apply(request("job"))
		w.wantMachines(0, 3)
		w.wantRequest("job", api.Pending, "NodePoolPaused", "Client.InvalidKMSKey.InvalidState")
		wantCondition(t, w.pool("default").Status.Conditions, api.NodeRegistrationHealthy, api.False, "BootFailed")

		w.Advance(20 * time.Minute) // pauses of 2, 4 and 8 minutes
		w.wantMachines(0, 6)
		w.Cloud.EC2.ClearBootFailures()
		w.apply(class(disk("30Gi"))) // an edit is tried at once
		w.wantFilled("job")
	})
}

func TestAMachineLostAfterFulfilmentIsReportedAndNotReplaced(t *testing.T) {
	for reason, lose := range map[string]func(world, string){
		"SpotInterrupted": func(w world, id string) {
			w.Cloud.EC2.InterruptSpot(id)
			w.Advance(110 * time.Second)
			w.wantMachines(2, 2) // it keeps EC2's two minutes, although its pool has no grace period
			w.Advance(15 * time.Second)
		},
		"ScheduledMaintenance": func(w world, id string) {
			w.Cloud.EC2.ScheduleRetirement(id, time.Hour)
			w.Advance(45 * time.Minute)
			wantCondition(w.T, w.claim(id).Status.Conditions, api.MaintenanceScheduled, api.True, "ScheduledMaintenance", "13:00:0", "drains by")
			want(w.T, "the phase", w.claim(id).Status.Phase, api.ClaimReady)
			w.Advance(10 * time.Minute)
			want(w.T, "the phase", w.claim(id).Status.Phase, api.ClaimDraining)
			w.apply(signal(id, api.SignalDrained))
		},
		"Lost": func(w world, id string) { w.Cloud.EC2.Stop(id) },
	} {
		t.Run(reason, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class(), pool("."+spotOnly), request("job", "count: 2"))
				id := w.live()[0].ID
				lose(w, id)
				w.Settle()
				w.wantMachines(1, 2)
				want(t, "the request's nodes", len(w.wantRequest("job", api.Fulfilled, reason, id).Nodes), 1)
				want(t, "the number of events", len(w.Events(api.NodeClaimDraining, api.RequestDegraded)), 2)
			})
		})
	}
}

func TestASpotInterruptionSteersLaunchesAway(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+spotOnly), request("first"))
		taken := w.live()[0]
		w.Cloud.EC2.InterruptSpot(taken.ID)
		w.Settle()
		w.apply(request("second"))
		if next := w.launched()[1]; next.Type == taken.Type && next.Zone == taken.Zone {
			t.Errorf("launched %s in %s again", next.Type, next.Zone)
		}
	})
}

func TestARebalanceRecommendationIsOnlyPassedOn(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("."+spotOnly), request("job"))
		w.Cloud.EC2.RecommendRebalance(w.live()[0].ID)
		w.Advance(3 * time.Minute)
		want(t, "the number of events", len(w.Events(api.NodeClaimRebalance)), 1)
		w.wantMachines(1, 1)
	})
}

func TestForeignInstancesCostOneBatchedReadAndNoWrite(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		for range deployment.BatchSize {
			must(w.Cloud.EC2.LaunchForeign(ec2sim.Foreign{}))
		}
		w.Settle()
		if calls := w.Calls("instance", ""); len(calls) != 1 || calls[0].Action != "BatchGetItem" {
			t.Errorf("the instance function made %d calls, want one BatchGetItem", len(calls))
		}
	})
}

func TestLostEC2EventsAreMadeUpFor(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.Events.SetFaults(eventsim.Faults{Drop: func(e eventsim.Event) bool { return e.Source == "aws.ec2" }})
		w.apply(request("job"))
		w.Advance(15 * time.Second)
		w.Cloud.EC2.Terminate(w.wantFilled("job")[0])
		w.Advance(11 * time.Minute)
		w.wantRequest("job", api.Ended, "Lost")
		want(t, "the pool's nodes", w.pool("default").Status.Nodes, 0)
	})
}
