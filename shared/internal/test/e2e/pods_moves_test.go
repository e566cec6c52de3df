package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestAClusterShrinksWithItsPodsAndComesToRest(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce))
		w.deploy(app("web", 40, "1"), webBudget(1), daemon("logs", "100m"))
		before := w.hourlyPrice()
		w.scale("web", 6)
		w.during(10*time.Minute, func() {
			if ready := w.readyPods("web"); ready < 5 {
				t.Fatalf("only %d pods are ready", ready)
			}
		})
		w.wantAtRest()
		if after := w.hourlyPrice(); after > before/3 {
			t.Errorf("the price fell from %s only to %s", before, after)
		}
		wantText(t, details[api.Move](w, api.MoveDraining)[0].Message, "saves $")

		w.ResetCalls()
		w.Advance(time.Hour)
		want(t, "the number of launches and evictions at rest", w.Count("pods", "CreateFleet")+w.Count("", "create pods/eviction"), 0)
		want(t, "the number of stored moves", len(must(w.store.Moves(t.Context()))), 0)

		w.scale("web", 0)
		w.Advance(boot)
		want(t, "the number of machines and Nodes", len(w.live())+len(w.Cluster.Nodes()), 0)
	})
}

func TestADriftedMachineIsReplacedRoomFirst(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 2, "500m"))
		w.apply(class("userData: echo edited"))
		w.during(2*boot, func() {
			if w.Count("pods", "create pods/eviction") > 0 && len(w.Events(api.NodeClaimReady)) < 2 {
				t.Fatal("a pod was evicted before the replacement was ready")
			}
		})
		w.wantAtRest()
		w.wantMachines(1, 2)
		want(t, "the reason", details[api.Move](w, api.MoveDraining)[0].Reason, "Drifted")
	})
}

func TestAMoveIsUndoneIfAPodGetsProtectedMeanwhile(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 2, "500m"))
		w.apply(class("userData: echo edited"))
		for len(w.Events(api.MoveStarted)) == 0 && len(w.launched()) == 1 {
			w.Advance(time.Second)
		}
		w.deploy(webBudget(0))
		wantText(t, details[api.Move](w, api.MoveUndone)[0].Message, "web")
		want(t, "the number of evictions", w.Count("pods", "create pods/eviction"), 0)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestAnEmptyNodeWaitsForPodsInFlightEvenIfItsTaintComesLate(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce))
		w.deploy(app("web", 1, "500m"))
		var tainted time.Time
		w.on("patch nodes", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if tainted.IsZero() && len(must(w.store.Moves(t.Context()))) > 0 {
				time.Sleep(6 * time.Second)
				tainted = time.Now()
			}
			return serve(), nil
		})
		w.scale("web", 0)
		w.Advance(3 * time.Minute)
		if wait := w.Events(api.MoveDraining)[0].Time.Sub(tainted); tainted.IsZero() || wait < 4*time.Second {
			t.Errorf("the Node was drained %s after its taint", wait)
		}
	})
}

func TestAReplacementThatIsRecordedLongAfterItsMoveWasUndoneIsEnded(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 2, "500m"))
		old := w.live()[0].ID
		w.on("CreateFleet", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if len(w.Events(api.MoveStarted)) == 0 {
				return serve(), nil // the class's dry run
			}
			return loseReply(call, serve)
		})
		w.apply(class("userData: echo edited"))
		w.Advance(time.Minute)
		w.scale("web", 0)
		w.Cloud.EC2.Terminate(old)
		w.Advance(15 * time.Minute)
		want(t, "the number of moves undone", len(w.Events(api.MoveUndone)), 1)
		w.Intercept = nil
		w.Advance(15 * time.Minute)
		wantText(t, fmt.Sprint(details[api.NodeClaim](w, api.NodeClaimDraining)), "Unwanted")
		w.wantMachines(0, 2)
		want(t, "the number of stored moves", len(must(w.store.Moves(t.Context()))), 0)
	})
}

func TestNoPodIsEvictedForRoomThatOnlyAStaleWatchShows(t *testing.T) {
	for name, row := range map[string]struct {
		after    api.EventType
		delay    time.Duration
		draining int
	}{
		"just before the move is checked again": {api.MoveStarted, 5 * time.Second, 0},
		"once it drains":                        {api.MoveDraining, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs))
				w.deploy(app("a", 2, "800m"))
				w.deploy(app("b", 2, "800m"))
				stalled := false
				w.on("list pods", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if events := w.Events(row.after); call.Caller == "pods" && !stalled && len(events) > 0 && time.Since(events[0].Time) >= row.delay {
						stalled = true
						w.Cluster.StallWatches(true)
						w.kubectl(app("newcomer", 1, "800m"))
						w.Cluster.Step()
					}
					return serve(), nil
				})
				w.scale("a", 1)
				w.scale("b", 1)
				w.Advance(90 * time.Second)
				want(t, "whether the watches stalled", stalled, true)
				want(t, "the number of moves that began to drain", len(w.Events(api.MoveDraining)), row.draining)
				w.Cluster.StallWatches(false)
				w.during(2*boot, func() {
					if w.Count("pods", "create pods/eviction") > 0 && len(w.Events(api.NodeClaimReady)) < 3 {
						t.Fatal("a pod was evicted before another machine was ready")
					}
				})
				w.wantAtRest()
			})
		})
	}
}

func TestARollHaltsWhenReplacementsDoNotJoin(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 2, "500m"))
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = true })
		w.apply(class("userData: echo broken"))
		w.Advance(2 * time.Hour)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "RollHalted", "access entry")
		want(t, "the number of evictions", w.Count("pods", "create pods/eviction"), 0)
		want(t, "the number of ready pods", w.readyPods("web"), 2)

		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = false })
		w.Advance(90 * time.Minute) // with no edit, one machine is tried after the pause
		w.wantAtRest()
		want(t, "the number of finished moves", len(w.Events(api.MoveDraining)), 1)
		want(t, "the halt", w.config().UsageOf("default").Stalled.Code, "")
	})
}

func TestAnUnhealthyMachineIsReplaced(t *testing.T) {
	for name, breakIt := range map[string]func(w world, id string){
		"its kubelet dies":        func(w world, id string) { w.Cluster.Kubelets.Crash(id) },
		"it fails a status check": func(w world, id string) { w.Cloud.EC2.SetImpaired(id, ec2sim.SystemCheck, true) },
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(neverMoved))
				w.deploy(app("web", 2, "500m"), webBudget(0))
				id := w.live()[0].ID
				breakIt(w, id)
				w.Advance(45 * time.Minute)
				want(t, "whether it is live", w.instance(id).Live(), false)
				w.wantAtRest()
			})
		})
	}
}

func TestConsolidateAfterOutlastsAWorker(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool("disruption: {consolidateAfter: 10m}"))
		w.deploy(protected(app("job", 1, "1")))
		w.Advance(15 * time.Minute)
		w.scale("job", 0)
		w.Advance(2 * time.Minute)
		w.Restart()
		w.Advance(7 * time.Minute)
		w.wantMachines(1, 1)
		w.Advance(3 * time.Minute)
		w.wantMachines(0, 1)
	})
}

func TestPodsThatTolerateEverythingAreNotMovedPastTheirBudget(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.deploy(app("web", 3, "200m", "tolerations: [{key: karpenter.sh/disrupted, operator: Exists}]"), webBudget(1))
		w.apply(class("userData: echo edited"))
		w.during(2*boot, func() {
			if ready := w.readyPods("web"); ready < 2 {
				t.Fatalf("only %d pods are ready", ready)
			}
		})
		w.wantMachines(1, 1)
	})
}

func TestAProtectedJobOnAnExpiredMachineKeepsNoSecondOneIdle(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(".expireAfter: 20m", ".terminationGracePeriod:"))
		w.deploy(protected(app("training", 1, "4")))
		pod := w.podsOf("training")[0].Name
		w.Advance(22 * time.Minute)
		want(t, "the pod", w.podsOf("training")[0].Name, pod)
		want(t, "the number of machines that are draining", len(w.Events(api.NodeClaimDraining)), 1)
		w.wantMachines(1, 1)

		want(t, "the error", kubesim.Edit(w.Cluster.Cluster, w.podsOf("training")[0], func(p *corev1.Pod) { p.Annotations = nil }), nil)
		w.Advance(2 * boot)
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}
