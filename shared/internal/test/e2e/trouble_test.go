package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func serverError(call awssim.Call, _ func() *http.Response) (*http.Response, error) {
	return awssim.ServerError(call), nil
}

func TestASignalThatMeetsAPassingErrorStillBeatsTheTimeout(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(".readyTimeout: 1m"), request("job"))
		w.on("BatchGetItem", serverError)
		w.send(signal(w.live()[0].ID, api.SignalReady))
		w.Deliver(deployment.InstanceQueue)
		w.Intercept = nil
		w.Advance(2 * time.Minute)
		w.wantFilled("job")
		w.wantMachines(1, 1)
	})
}

func TestAQuotaThatFreesUpDoesNotBuyADearerMachine(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("probe"))
		w.Cloud.EC2.SetQuota(ec2sim.OnDemand, 2)
		w.apply(request("job"))
		w.Cloud.EC2.SetQuota(ec2sim.OnDemand, ec2sim.Unlimited)
		w.Advance(5 * time.Minute)
		want(t, "the type", w.machineOf("job").Type, w.machineOf("probe").Type)
	})
}

func TestRefusalsOfEveryAttemptSettleALaunch(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.EC2.Deny("CreateFleet")
		w.on("CreateFleet", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.Intercept = nil
			w.send(request("job"))
			w.deliverTogether(1) // a duplicate makes the second attempt while the first is on its way
			return serve(), nil
		})
		w.apply(request("job"))
		w.wantRequest("job", api.Pending, "Unauthorized")
	})
}

func TestARequestWhoseDeleteCameFirstHearsOfIt(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(deletion(api.KindRequest, "job"), request("job"), request("job"))
		if ended := details[api.CapacityRequest](w, api.RequestEnded); len(ended) != 1 {
			t.Errorf("there are %d Ended events, want one", len(ended))
		} else {
			wantText(t, ended[0].Status.Message, "use a new one")
		}
	})
}

func TestAMachineThatCannotBeTerminatedSaysSo(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		id := w.live()[0].ID
		w.Cloud.EC2.Protect(id, true)
		w.apply(deletion(api.KindRequest, "job"))
		w.Advance(5 * time.Minute)
		wantCondition(t, w.claim(id).Status.Conditions, api.Draining, api.True, "TerminationFailed", "termination protection")
		want(t, "the number of events", len(w.Events(api.NodeClaimTerminationFailed)), 1)
		w.Cloud.EC2.Protect(id, false)
		w.Advance(time.Minute)
		w.wantMachines(0, 1)
	})
}

func TestRetriesDoNotMultiplyWhileEC2IsDown(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		const outage = 10 * time.Minute
		w.apply(class(), pool(), request("job"))
		w.ResetCalls()
		w.on("DescribeInstances", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if w.Count("", "SendMessageBatch") > 200 {
				t.Errorf("over 200 requeues were sent within %s", outage)
				w.Intercept = nil
			}
			return serverError(call, serve)
		})
		w.apply(deletion(api.KindRequest, "job"))
		w.Advance(outage)
		w.wantMachines(1, 1)
		w.Intercept = nil
		w.Advance(2 * time.Minute)
		w.wantMachines(0, 1)
	})
}

func TestEC2sReasonIsWaitedForWhenDescribeLags(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool())
		w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.InstanceDelay = 5 * time.Second })
		w.Cloud.EC2.FailBoots(3, ec2sim.KMSFailure)
		w.apply(request("job"))
		w.Advance(time.Minute)
		w.wantRequest("job", api.Pending, "NodePoolPaused", "InvalidKMSKey")
	})
}

func TestARequestWithNoMachineEverReadyIsNeverFulfilled(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(readyTimeout), request("job"))
		w.apply(deletion(api.KindNodeClaim, w.live()[0].ID))
		want(t, "the phase", w.request("job").Phase, api.Ended)
		want(t, "the number of Fulfilled events", len(w.Events(api.RequestFulfilled)), 0)
		want(t, "the number of TerminateInstances calls", w.Count("", "TerminateInstances"), 1)
	})
}

func TestAnOldWakeDoesNotSilenceItsBatch(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(request("job"))
		w.Send(deployment.NodeClassQueue, `{"requeue":"pools","names":["gone"],"hops":8}`)
		w.apply(class(), pool())
		w.wantFilled("job")
	})
}
