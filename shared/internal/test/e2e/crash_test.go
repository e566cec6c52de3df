package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// crashAtEachCall counts the AWS calls that act leads to. Then, in a new world each
// time, it kills the worker before and after each of them, lets all settle, and checks.
func crashAtEachCall(t *testing.T, prepare, act, check func(world)) {
	play := func(t *testing.T, crashAt int64, after bool) (calls int64) {
		testenv.Run(t, func(sw *testenv.World) {
			w := worldOf(sw)
			prepare(w)
			var count atomic.Int64
			w.Intercept = func(_ context.Context, _ awssim.Call, serve func() *http.Response) (*http.Response, error) {
				if count.Add(1) != crashAt {
					return serve(), nil
				}
				if after {
					serve().Body.Close()
				}
				return nil, testenv.ErrCrash
			}
			act(w)
			calls, w.Intercept = count.Load(), nil
			w.Advance(13 * time.Minute) // past the visibility timeout
			check(w)
			want(w.T, "the number of dead letters", len(w.DeadLetters()), 0)
		}, audited)
		return calls
	}
	t.Parallel()
	calls := play(t, 0, false)
	if calls < 10 {
		t.Fatalf("there are only %d calls to crash at", calls)
	}
	for n := range 2 * calls {
		call, after := n/2+1, n%2 == 1
		t.Run(fmt.Sprintf("call %d served %v", call, after), func(t *testing.T) {
			t.Parallel()
			if play(t, call, after) < call {
				t.Error("the crash did not happen")
			}
		})
	}
}

const fewTypes = ".requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, m6g]}]"

func TestALaunchSurvivesACrashAtAnyCall(t *testing.T) {
	crashAtEachCall(t,
		func(w world) { w.apply(class(), pool(fewTypes, "limits: {nodes: 8}")) },
		func(w world) { w.apply(request("job", "count: 8", "allOrNothing: true")) },
		func(w world) {
			w.wantMachines(8, 8)
			want(w.T, "the number of nodes", len(w.wantFilled("job")), 8)
			w.wantOnePlace()
			want(w.T, "the nodes used and reserved", w.config().UsageOf("default").Committed()[resources.Nodes], 8)
			want(w.T, "whether Fulfilled was sent", len(w.Events(api.RequestFulfilled)) > 0, true)
		})
}

func (w world) wantNoRevision(id state.RevisionID) {
	w.T.Helper()
	want(w.T, "whether the revision is stored", must(w.store.Revisions(w.T.Context(), id))[id] != nil, false)
}

func TestAClassThatIsAppliedAgainWhileItIsPurgedLeavesNoRevision(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class())
		old := w.config().Class("default").Revision()
		w.on("DeleteInstanceProfile", serverError)
		w.apply(deletion(api.KindNodeClass, "default"))
		w.Intercept = nil
		w.apply(class())
		w.Advance(2 * time.Minute)
		want(t, "whether it is another class", w.class("default").Metadata.UID != old.UID, true)
		w.wantNoRevision(old)
	})
}

func TestAPoolDeletionLeavesNoRevisionAfterACrashAtAnyCall(t *testing.T) {
	var revisions sync.Map // of each world's pool
	crashAtEachCall(t,
		func(w world) {
			w.apply(class(), pool(fewTypes))
			revisions.Store(w.World, w.config().Pool("default").Revision())
		},
		func(w world) { w.apply(deletion(api.KindNodePool, "default")) },
		func(w world) {
			revision, _ := revisions.Load(w.World)
			w.wantNoRevision(revision.(state.RevisionID))
		})
}

func TestAClassDeletionSurvivesACrashAtAnyCall(t *testing.T) {
	var revisions sync.Map // of each world's class
	crashAtEachCall(t,
		func(w world) {
			w.apply(class(), pool(fewTypes), request("job"))
			w.apply(deletion(api.KindRequest, "job"))
			revisions.Store(w.World, w.config().Class("default").Revision())
		},
		func(w world) { w.apply(deletion(api.KindNodeClass, "default")) },
		func(w world) {
			w.wantNothingLeft()
			revision, _ := revisions.Load(w.World)
			w.wantNoRevision(revision.(state.RevisionID))
			want(w.T, "whether the class exists", w.config().Class("default") != nil, false)
			want(w.T, "whether Deleted was sent", len(w.Events(api.NodeClassDeleted)) > 0, true)
			want(w.T, "the number of others' templates", len(w.Cloud.EC2.Templates()), 1)
		})
}
