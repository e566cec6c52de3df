package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func TestApplyingAClassResolvesItAndItsPoolInheritsReadiness(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		wantCondition(t, w.pool("default").Status.Conditions, api.NodeClassReady, api.False, "NodeClassNotFound")

		w.apply(class())
		status := w.class("default").Status
		for _, c := range []string{api.AMIsReady, api.SubnetsReady, api.SecurityGroupsReady, api.InstanceProfileReady, api.ValidationSucceeded, api.Ready} {
			wantCondition(t, status.Conditions, c, api.True, c)
		}
		want(t, "the number of subnets", len(status.Subnets), 3)
		want(t, "the security group", status.SecurityGroups[0].ID, w.Cloud.SecurityGroup)
		want(t, "the profile", status.InstanceProfile, w.profiles()[0])
		wantCondition(t, w.pool("default").Status.Conditions, api.Ready, api.True, api.Ready)
		want(t, "the number of Ready events", len(w.Events(api.NodeClassBecameReady, api.NodePoolReady)), 2)
	})
}

func TestLaunchingResolvesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		w.wantFilled("job")
		for _, call := range w.Calls("capacity", "") {
			messaging := call.Service == "dynamodb" || call.Service == "sqs" || call.Service == "events"
			if !messaging && call.Action != "CreateFleet" && call.Action != "CreateLaunchTemplate" {
				t.Errorf("the capacity function called %s", call.Action)
			}
		}
	})
}

func TestAnUnreadyPoolIsSkippedAndRecoversAtTheNextSweep(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), namedClass("ml", "subnetSelectorTerms: [{tags: {team: ml}}]"), namedPool("ml", "weight: 50", ".nodeClassRef: {name: ml}"))
		wantCondition(t, w.class("ml").Status.Conditions, api.SubnetsReady, api.False, "SubnetsNotFound")
		wantCondition(t, w.pool("ml").Status.Conditions, api.Ready, api.False, "UnhealthyDependents")

		w.apply(request("anywhere"), request("named", "nodePool: ml"))
		want(t, "the pool", w.claim(w.wantFilled("anywhere")[0]).Metadata.Labels[api.LabelNodePool], "default")
		w.wantRequest("named", api.Pending, "NodePoolNotReady", "SubnetsNotFound")

		subnet := w.Cloud.EC2.AddSubnet(ec2sim.Subnet{Zone: w.Cloud.Zones[1], Tags: ec2sim.Tags{"team": "ml"}})
		if err := w.Invoke("sweep"); err != nil {
			t.Fatal(err)
		}
		w.Settle()
		machine, _ := w.Cloud.EC2.Instance(w.wantFilled("named")[0])
		want(t, "the subnet", machine.Subnet, subnet)
	})
}

func TestAnAPIErrorNeverEmptiesAStatus(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		before := w.class("default").Status
		failed := 0
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller != "nodeclass" || call.Service == "dynamodb" || call.Service == "sqs" || call.Service == "events" {
				return serve(), nil
			}
			failed++
			return awssim.ServerError(call), nil
		}
		w.Advance(7 * time.Minute)
		if failed == 0 {
			t.Fatal("the class was not resolved again")
		}
		if diff := cmp.Diff(before, w.class("default").Status); diff != "" {
			t.Errorf("the status changed:\n%s", diff)
		}
		w.apply(request("job"))
		w.wantFilled("job")
	})
}

func TestAClassThatMeetsAPassingErrorTurnsReadyWithoutAnEdit(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.on("DescribeSubnets", throttle)
		w.apply(class())
		want(t, "Ready", w.class("default").Status.Conditions.Get(api.Ready).Status, api.Unknown)
		w.Intercept = nil
		w.Advance(time.Minute)
		wantCondition(t, w.class("default").Status.Conditions, api.Ready, api.True, api.Ready)
	})
}

func TestARequestBeforeItsPoolAndClassIsFilledWithoutTheSweep(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(request("job", "nodePool: default"))
		w.wantRequest("job", api.Pending, "NodePoolNotFound")
		w.apply(pool())
		w.wantRequest("job", api.Pending, "NodePoolNotReady", "does not exist")
		w.apply(class())
		nodes := w.wantFilled("job")
		if diff := cmp.Diff(nodes, details[api.CapacityRequest](w, api.RequestFulfilled)[0].Status.Nodes); diff != "" {
			t.Errorf("the event's nodes differ:\n%s", diff)
		}
		want(t, "the number of sweep calls", w.Count("sweep", ""), 0)
	})
}

func TestWithoutAClusterOnlyCustomClassesAreReady(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(namedClass("eks"), class("amiFamily: Custom", "amiSelectorTerms: [{ssmParameter: "+plainImage+"}]"), pool(), request("job"))
		want(t, "Ready of an AL2023 class", w.class("eks").Status.Conditions.Get(api.Ready).Status, api.False)
		w.wantFilled("job")
	}, testenv.WithoutCluster())
}

const plainImage = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
