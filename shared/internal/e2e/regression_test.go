package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/sandboxtest"
	"github.com/fleetwright/fleetwright/shared/internal/workers"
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
			w.Advance(3 * time.Minute)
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
				return nil, sandboxtest.ErrCrash // the class and the pool have their new hashes, and the machine has not
			}
			return serve(), nil
		})
		w.Advance(time.Minute)

		w.Intercept = nil
		w.Upgrade(workers.Options{})
		w.Advance(time.Minute)
		w.Upgrade(nextRelease())
		w.Advance(time.Minute)
		w.wantHashes(w.wantFilled("job")[0], "2", true)
	})
}
