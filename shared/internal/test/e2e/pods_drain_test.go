package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
)

func TestADeletedMachineIsDrainedWithinItsPodsBudget(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 3, "500m"), webBudget(1))
		w.apply(deletion(api.KindNodeClaim, w.live()[0].ID))
		w.during(2*boot, func() {
			if ready := w.readyPods("web"); ready < 2 {
				t.Fatalf("only %d pods are ready", ready)
			}
		})
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestASpotWarningLaunchesRoomAtOnce(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool("." + spotOnly))
		w.deploy(protected(app("web", 3, "500m")), webBudget(0))
		w.Cloud.EC2.InterruptSpot(w.live()[0].ID)
		warned := time.Now()
		w.Advance(2 * boot)
		want(t, "whether room was launched within a second", w.launched()[1].Launched.Sub(warned) < time.Second, true)
		want(t, "the number of pods that were deleted in time for their grace periods", w.Count("pods", "delete pods"), 3)
		want(t, "the number of stuck drains", len(w.Events(api.NodeClaimDrainStuck)), 0)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestANodeThatAUserDeletesEndsItsMachine(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 2, "500m"))
		w.Cluster.Delete(w.Cluster.Nodes()[0])
		w.Advance(boot)
		wantText(t, fmt.Sprint(details[api.NodeClaim](w, api.NodeClaimDraining)[0].Status), "NodeDeleted")
		want(t, "the number of evictions", w.Count("pods", "create pods/eviction"), 2)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestAMachineThatVanishesLosesItsNode(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 2, "500m"))
		w.Cloud.EC2.Terminate(w.live()[0].ID)
		w.Advance(2 * boot)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestAProtectedPodHoldsUpADrain(t *testing.T) {
	for name, c := range map[string]struct {
		grace string
		// Room for the pod is launched only if it is going to need some.
		launched int
	}{"for good": {".terminationGracePeriod:", 1}, "until the grace period ends": {".terminationGracePeriod: 20m", 2}} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(atOnce, c.grace))
				w.deploy(protected(app("job", 1, "1")))
				id, pod := w.live()[0].ID, w.podsOf("job")[0].Name
				w.apply(deletion(api.KindNodeClaim, id))
				w.Advance(15 * time.Minute)
				want(t, "the pod", w.podsOf("job")[0].Name, pod)
				wantText(t, fmt.Sprint(w.claim(id).Status.Conditions), pod, "do-not-disrupt")
				w.wantMachines(c.launched, c.launched)
				w.Advance(10 * time.Minute)
				w.wantMachines(1, c.launched)
			})
		})
	}
}

func TestAStaticPoolRollsByItsNodesWithNoSignals(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool("replicas: 2", "disruption: {onDrift: Replace}", ".readyTimeout: 10m", ".terminationGracePeriod: 1h", fewTypes))
		w.deploy(app("web", 2, "500m"), webBudget(1))
		w.wantAtRest()
		w.apply(class("userData: echo edited"))
		w.during(4*boot, func() {
			if w.readyPods("web") == 0 {
				t.Fatal("no pod is ready")
			}
		})
		w.wantAtRest()
		w.wantMachines(2, 4)
	})
}

func TestDeletingAPoolDrainsItsMachinesForPods(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 2, "500m"))
		w.apply(deletion(api.KindNodePool, "default"))
		w.Advance(boot)
		w.wantMachines(0, 1)
		want(t, "the number of Nodes", len(w.Cluster.Nodes()), 0)
		want(t, "the number of pools", len(w.config().AllPools()), 0)
	})
}

func TestAPodGetsItsWholeGracePeriodBeforeItsMachinesDeadline(t *testing.T) {
	for _, grace := range []time.Duration{300 * time.Second, 320 * time.Second, 340 * time.Second} { // wherever it falls between two sweeps
		t.Run(grace.String(), func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(neverMoved, ".terminationGracePeriod: "+grace.String()))
				w.deploy(protected(app("job", 1, "1")))
				var options metav1.DeleteOptions
				w.on("delete pods", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					return serve(), json.Unmarshal(call.Body, &options)
				})
				w.apply(deletion(api.KindNodeClaim, w.live()[0].ID))
				w.Advance(grace)
				want(t, "the pod's grace period", *cmp.Or(options.GracePeriodSeconds, new(int64)), 30)
			})
		})
	}
}
