package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// The seeded simulation found each of the faults in this file.

func TestATemplateBehindAnEmptyPageIsDeletedWithItsClass(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.EmptyPages = true })
		w.apply(class(), pool(), request("job"))
		w.wantFilled("job")
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodeClass, "default"))
		want(t, "the number of templates", len(w.templates()), 0)
	})
}

func TestAPauseThatAGoodBootLiftsAtOnceIsNotAnnounced(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		for round := range 20 { // a batch is taken in the order of its ids, so the good boot comes last in only some
			w.Cloud.EC2.FailBoots(3, ec2sim.KMSFailure)
			w.apply(request(fmt.Sprint("job-", round), "count: 4"))
			w.Advance(4 * time.Minute) // the first pause with its jitter, and the next sweep
		}
		w.wantMachines(20*4, 20*7)
		for _, paused := range details[api.NodePool](w, api.NodePoolPaused) {
			wantCondition(t, paused.Status.Conditions, api.NodeRegistrationHealthy, api.False, "BootFailed")
		}
	})
}

func TestAnOldWorkerThatFinishesACheckDoesNotLeaveOldHashesForGood(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(), request("job"))
		w.Upgrade(nextRelease())
		w.on("Query", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "nodeclass" && bytes.Contains(call.Body, []byte("claim#")) {
				return nil, testenv.ErrCrash // the class and the pool have their new hashes, and the machine has not
			}
			return serve(), nil
		})
		w.Advance(time.Minute)

		w.Intercept = nil
		w.Upgrade(operator.Options{})
		w.Advance(time.Minute)
		w.Upgrade(nextRelease())
		w.Advance(time.Minute)
		w.wantHashes(w.wantFilled("job")[0], nextVersion, true)
	})
}

func TestALaunchThatSlipsInAsItsPoolIsRehashedIsRehashedToo(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(), request("first"))
		w.Upgrade(nextRelease())
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "nodeclass" && strings.Contains(string(call.Body), "pool#default") {
				// Between the worker's read and its write, a launch begins, and stays open.
				w.on("CreateFleet", loseReply)
				w.send(request("second"))
				w.Deliver(deployment.CapacityQueue)
			}
			return serve(), nil
		}
		w.apply(class())
		want(t, "the number of open launches", len(w.config().UsageOf("default").InFlight), 1)
		w.Intercept = nil
		w.Advance(3 * time.Minute)
		w.wantHashes(w.wantFilled("second")[0], nextVersion, true)
	})
}
