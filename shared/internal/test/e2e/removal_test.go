package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func (w world) heldNodes() (held int) {
	for _, n := range w.Cluster.Nodes() {
		if slices.Contains(n.Finalizers, registration.Finalizer) {
			held++
		}
	}
	return held
}

func (w world) withTwoNodes() {
	w.apply(pool(oneType, neverMoved))
	w.deploy(app("web", 2, "1500m"))
	want(w.T, "the Nodes with our finalizer", w.heldNodes(), 2)
}

func TestDestroyLeavesNoNodeWithOurFinalizer(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withTwoNodes()
		// The stack can go before the workers have heard that the machines have ended.
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "instance" {
				return nil, testenv.ErrCrash
			}
			return serve(), nil
		}
		want(t, "whether it is refused while they run", w.destroy("false", nil) != nil, true)
		want(t, "the Nodes with our finalizer after that", w.heldNodes(), 2)
		want(t, "the error", w.destroy("true", nil), nil)
		want(t, "the Nodes with our finalizer at the end", w.heldNodes(), 0)
	})
}

func TestTurningPodsOffReleasesTheNodesAndEndsNoMachine(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withTwoNodes()
		w.Send(deployment.PodsQueue, `{"requeue": "nodeRelease", "names": [""]}`)
		w.Advance(time.Minute)
		want(t, "the Nodes with our finalizer after a stray requeue", w.heldNodes(), 2)

		w.Deployment.Pods = false // CloudFormation updates the functions that stay before it deletes the others
		want(t, "the error", w.deleteResource(cfn.Event{ResourceProperties: map[string]any{"Scope": "Nodes"}}, nil), nil)
		want(t, "the Nodes with our finalizer", w.heldNodes(), 0)
		w.wantMachines(2, 2)
		want(t, "whether launches are frozen", w.config().Freeze().Active(time.Now()), false)
	})
}

func TestAClusterThatDoesNotAnswerDoesNotKeepTheDeployment(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withTwoNodes()
		w.Cluster.SetDown(true)
		want(t, "the error", w.destroy("true", nil), nil)
		w.wantMachines(0, 2)
	})
}

func TestGarbageCollectionSparesTheMachineOfAHalfVisibleLaunch(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		time.Sleep(10 * time.Minute) // so that the next sweep collects garbage
		swept := false
		w.Cloud.DynamoDB.SetFaults(dynamosim.Faults{Seed: 1, BetweenWrites: func() {
			for _, i := range w.live() {
				token := i.Tags[tags.Launch]
				launch := must(w.store.Launches(t.Context(), token))[token]
				if !swept && launch.IsClosed() && must(w.store.LookUpClaims(t.Context(), i.ID))[i.ID].Claim == nil {
					swept = true
					want(t, "the sweep's error", w.Invoke("sweep"), nil)
				}
			}
		}})
		requests := 0
		for ; !swept && requests < 20; requests++ { // until the launch's item turns visible first
			w.apply(request(fmt.Sprint("job-", requests)))
		}
		want(t, "whether a sweep saw half of a transaction", swept, true)
		w.wantMachines(requests, requests)
	})
}
