package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func (w world) wantNothingLeft() {
	w.T.Helper()
	if len(w.live())+len(w.templates())+len(w.profiles()) > 0 {
		w.T.Fatalf("%d machines, %d templates and %d profiles are left", len(w.live()), len(w.templates()), len(w.profiles()))
	}
}

func TestDeletingAClassWaitsForItsMachinesThenRemovesOnlyItsOwn(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		other := w.other()
		other.apply(class(), pool(), request("theirs"))
		w.apply(namedClass("twin"), namedPool("twin", ".nodeClassRef: {name: twin}"), request("twin", "nodePool: twin"))
		templates, profiles := w.Cloud.EC2.Templates(), w.profiles()

		w.apply(class())
		for i := range 4 {
			name := fmt.Sprint("p", i)
			w.apply(namedPool(name), request(name, "nodePool: "+name))
		}
		const page = 3
		w.Cloud.EC2.SetPageSize(page)
		if n := len(w.Cloud.EC2.Templates()) - len(templates); n <= 2*page {
			t.Fatalf("the class has %d templates, too few for several pages", n)
		}

		w.apply(deletion(api.KindNodeClass, "default"))
		wantCondition(t, w.class("default").Status.Conditions, api.Terminating, api.True, "WaitingOnNodeClaimTermination", w.wantFilled("p0")[0])
		w.apply(request("late", "nodePool: p0"))
		w.wantRequest("late", api.Pending, "NodePoolNotReady", "being deleted")
		w.wantMachines(5, 5)

		for i := range 4 {
			w.apply(deletion(api.KindRequest, fmt.Sprint("p", i)))
		}
		want(t, "whether the class exists", w.config().Class("default") != nil, false)
		want(t, "the number of Deleted events", len(w.Events(api.NodeClassDeleted)), 1)
		if diff := cmp.Diff(templates, w.Cloud.EC2.Templates()); diff != "" {
			t.Errorf("the templates are not those from before the class:\n%s", diff)
		}
		if !slices.Equal(profiles, w.profiles()) || len(other.profiles()) != 1 {
			t.Errorf("profiles are %v and %v, want %v and one", w.profiles(), other.profiles(), profiles)
		}
		other.wantMachines(1, 1)
	})
}

func TestAnInterruptedClassDeletionIsFinished(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		w.apply(deletion(api.KindRequest, "job"))
		w.crashAfter("DeleteLaunchTemplate")
		w.apply(deletion(api.KindNodeClass, "default"))
		want(t, "the number of profiles after the crash", len(w.profiles()), 1)
		w.Advance(time.Minute)
		w.wantNothingLeft()
	})
}

func TestAClassNamesWhatBlocksItsDeletion(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class())
		w.Cloud.IAM.Deny("DeleteInstanceProfile")
		w.apply(deletion(api.KindNodeClass, "default"))
		wantCondition(t, w.class("default").Status.Conditions, api.Terminating, api.True, "CleanupFailed", "DeleteInstanceProfile")
		w.Cloud.IAM.Allow("DeleteInstanceProfile")
		w.Advance(time.Minute)
		w.wantNothingLeft()
	})
}

func TestAClassWithItsOwnProfileDeletesWithNoIAMCall(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class("role:", "instanceProfile: demo-node"), pool(), request("job"))
		w.ResetCalls()
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodeClass, "default"))
		want(t, "whether the class exists", w.config().Class("default") != nil, false)
		for _, call := range w.Calls("", "") {
			if call.Service == "iam" {
				t.Errorf("%s called %s", call.Caller, call.Action)
			}
		}
	})
}

func TestAUsersTemplateOutlivesItsClass(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.AddTemplate(ec2sim.Template{Name: "lookalike", Tags: ec2sim.Tags{tags.NodeClass: "default"}})
		w.apply(class(existingTemplate...), pool(), request("job"))
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodePool, "default"), deletion(api.KindNodeClass, "default"))
		w.Advance(25 * time.Minute)
		want(t, "the number of templates", len(w.Cloud.EC2.Templates()), 2)
		want(t, "the number of classes and pools", len(w.config().AllClasses())+len(w.config().AllPools()), 0)
	})
}

func TestDeletingAPoolWaitsForItsRequests(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		w.apply(deletion(api.KindNodePool, "default"))
		w.apply(request("late", "nodePool: default"))
		w.Advance(15 * time.Minute)
		wantCondition(t, w.pool("default").Status.Conditions, api.Terminating, api.True, "WaitingOnNodeClaimTermination")
		w.wantRequest("late", api.Pending, "NodePoolTerminating")
		w.wantMachines(1, 1)
		w.apply(deletion(api.KindRequest, "job"))
		want(t, "whether the pool exists", w.config().Pool("default") != nil, false)
	})
}

func TestApplyingAgainCancelsADeletionThatIsWaiting(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		uid := w.class("default").Metadata.UID
		w.apply(deletion(api.KindNodeClass, "default"))
		w.apply(class(), request("next"))
		w.wantFilled("next")
		want(t, "the class's uid", w.class("default").Metadata.UID, uid)
	})
}
