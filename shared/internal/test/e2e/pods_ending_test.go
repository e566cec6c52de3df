package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func (w world) evictions() int { return w.Count("pods", "create pods/eviction") }

// neverBelow lets time pass, and fails the test if an app ever has fewer pods that are ready.
func (w world) neverBelow(d time.Duration, name string, least int) {
	w.T.Helper()
	w.during(d, func() {
		if ready := w.readyPods(name); ready < least {
			w.T.Fatalf("only %d pods of %s are ready", ready, name)
		}
	})
}

func (w world) nodeEvents(reason string) (messages []string) {
	for _, e := range w.Cluster.Events() {
		if e.Reason == reason && e.InvolvedObject.Kind == "Node" {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func TestARenamedPoolIsPlannedAndRetiresWithRoomFirst(t *testing.T) {
	for name, spec := range map[string][]string{"for pods": {twoCPUs}, "static": {twoCPUs, "replicas: 3"}} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(spec...))
				w.Advance(boot)
				w.deploy(app("web", 3, "1200m"))
				rename := []string{deletion(api.KindNodePool, "default"), namedPool("renamed", spec...)}

				plan := w.plan(rename...)
				want(t, "the number of machines to end", len(plan.Ended), 3)
				want(t, "the pods of the first", len(plan.Ended[0].Pods), 1)
				want(t, "the price afterwards", plan.HourlyPriceAfter, plan.HourlyPriceBefore)
				want(t, "the number of objects that would fail", len(plan.Failing()), 0)

				w.apply(rename...)
				w.during(5*boot, func() {
					if draining, ready := len(w.draining()), w.readyPods("web"); draining > 1 || ready < 2 {
						t.Fatalf("%d machines are draining, and %d pods are ready", draining, ready)
					}
				})
				w.wantAtRest()
				w.wantMachines(3, 6)
				want(t, "whether the old pool exists", w.config().Pool("default") != nil, false)
			})
		})
	}
}

func TestPodsThatNoOtherPoolCanHoldDoNotKeepADeletedOne(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs))
		w.deploy(app("web", 2, "1200m"))
		wantText(t, w.plan(deletion(api.KindNodePool, "default")).Waiting[0].Message, "no other pool can hold them", "default/web-")
		w.apply(deletion(api.KindNodePool, "default"))
		w.Advance(boot)
		w.wantMachines(0, 2)
	})
}

func TestDeletingAPoolNowDrainsItWhateverItsBudgetsSay(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs, `disruption: {budgets: [{nodes: "0"}]}`))
		w.deploy(app("web", 3, "1200m"))
		w.apply(deletion(api.KindNodePool, "default"))
		w.Advance(boot)
		w.wantMachines(3, 3)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "BudgetClosed")
		w.apply(deletion(api.KindNodePool, "default") + "now: true\n")
		w.Advance(time.Minute)
		w.wantMachines(0, 3)
	})
}

func TestARollEvictsEachPodOnce(t *testing.T) {
	for name, spec := range map[string][]string{
		"for pods": {twoCPUs, neverMoved},
		"static":   {twoCPUs, "replicas: 3", "disruption: {onDrift: Replace}", readyTimeout, grace},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(spec...))
				w.Advance(boot)
				w.deploy(app("filler", 3, "1200m"), app("web", 6, "200m"))
				w.scale("filler", 0) // each old Node now has room for the others' pods
				want(t, "the number of machines to replace", len(w.plan(class("userData: echo edited")).Replaced), 3)
				w.apply(class("userData: echo edited"))
				w.Advance(6 * boot)
				w.wantAtRest()
				want(t, "the number drifted", len(w.drifted()), 0)
				want(t, "the number of evictions", w.evictions(), 6)
			})
		})
	}
}

func TestARollKeepsPodsOffAnOutdatedNodeThatJoinsMeanwhile(t *testing.T) {
	for slower := time.Duration(0); slower <= 12*time.Second; slower += 3 * time.Second {
		t.Run(slower.String(), func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs, neverMoved))
				w.deploy(app("filler", 1, "1200m"), app("web", 2, "100m"))
				w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot += slower })
				w.kubectl(app("late", 1, "1200m"))
				w.RunUntil(time.Now().Add(7 * time.Second)) // its machine runs, and drifts before it joins
				w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot -= slower })
				w.apply(class("userData: echo edited"))
				w.Advance(6 * boot)
				w.wantAtRest()
				want(t, "the number drifted", len(w.drifted()), 0)
				want(t, "the number of evictions", w.evictions(), 4)
			})
		})
	}
}

func TestAStaticPoolHeedsItsNodes(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		static := func(replicas string) string {
			return pool(twoCPUs, "replicas: "+replicas, "disruption: {onDrift: Replace}", readyTimeout, grace)
		}
		w.apply(static("3"))
		w.Advance(boot)
		w.deploy(app("web", 2, "1200m"))
		w.apply(static("2"))
		w.Advance(time.Minute)
		w.wantMachines(2, 3)
		want(t, "the number of evictions, with an empty Node to remove", w.evictions(), 0)

		kept := w.Cluster.Nodes()[0]
		want(t, "the error", kubesim.Edit(w.Cluster.Cluster, kept, func(n *corev1.Node) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, "karpenter.sh/do-not-disrupt", "true")
		}), nil)
		w.apply(class("userData: echo edited"))
		w.Advance(3 * boot)
		w.wantMachines(2, 4)
		want(t, "the drifted machine's Node", w.claim(w.drifted()[0]).Status.NodeName, kept.Name)
		wantCondition(t, w.pool("default").Status.Conditions, api.Progressing, api.False, "DoNotDisrupt")

		w.Cluster.Kubelets.Crash(w.drifted()[0])
		w.Advance(40 * time.Minute)
		w.wantMachines(2, 5)
		w.wantAtRest()
	})
}

func TestMachinesExpireAtALimitOneAtATime(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(twoCPUs, "limits: {nodes: 3}", ".expireAfter: 30m"))
		w.deploy(app("web", 3, "1200m"))
		w.Advance(25 * time.Minute)
		w.neverBelow(20*time.Minute, "web", 2)
		w.wantAtRest()
		w.wantMachines(3, 6)
	})
}

func TestANodeIsReplacedAheadOfItsMaintenanceWithRoomFirst(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs))
		w.deploy(app("web", 1, "1200m"))
		w.Cloud.EC2.ScheduleRetirement(w.live()[0].ID, time.Hour)
		w.Advance(15 * time.Minute)
		w.wantMachines(1, 1)
		w.Advance(15 * time.Minute)
		w.wantMachines(1, 2)
		w.wantAtRest()
		want(t, "the reason", details[api.Move](w, api.MoveDraining)[0].Reason, "ScheduledMaintenance")
	})
}

func TestAStuckDrainIsReportedAndKeepsNoMachineIdle(t *testing.T) {
	for name, row := range map[string]struct {
		manifests []string
		launched  int
	}{
		"a budget that never opens": {[]string{app("web", 1, "1200m"), webBudget(0)}, 1},
		"one that a pending pod has used up": {[]string{
			app("web", 1, "1200m"), webBudget(1), strings.Replace(app("web", 1, "100"), "name: web}", "name: too-large}", 1),
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs, neverMoved))
				w.deploy(row.manifests...)
				w.Cluster.Delete(w.Cluster.Nodes()[0])
				w.Advance(20 * time.Minute)
				w.wantMachines(1, row.launched)
				want(t, "the number of events", len(w.Events(api.NodeClaimDrainStuck)), 1)
				wantText(t, strings.Join(w.nodeEvents("FailedDraining"), "\n"), "default/web-", "PodDisruptionBudget web")

				w.kubectl(webBudget(2))
				w.Advance(2 * boot)
				w.wantMachines(1, row.launched+1)
				want(t, "the number of ready pods", w.readyPods("web"), 1)
			})
		})
	}
}

func TestANodeWhoseDrainIsHeldKeepsItsDaemonSets(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(".expireAfter: 10m"))
		w.deploy(protected(app("training", 1, "1")), daemon("logs", "50m"))
		w.Advance(10 * time.Minute)
		want(t, "the number draining", len(w.draining()), 1)
		w.Cluster.Delete(w.podsOf("logs")[0]) // as an update of the DaemonSet does
		w.Advance(2 * time.Minute)
		want(t, "the number of its ready pods", w.readyPods("logs"), 1)

		w.scale("training", 0)
		w.Advance(boot)
		w.wantMachines(0, 1)
	})
}

func TestATerminatingPodKeepsItsGracePeriod(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStop = 20 * time.Minute })
		w.apply(pool(atOnce, ".terminationGracePeriod: 1m"))
		w.deploy(app("worker", 1, "1", "terminationGracePeriodSeconds: 21600"))
		w.scale("worker", 0)
		w.Advance(19 * time.Minute)
		want(w.T, "the number of pods", len(w.podsOf("worker")), 1)
		w.Advance(5 * time.Minute)
		w.wantMachines(0, 1)
	})
}

func TestEmptyNodesGoAlthoughSomeAreNotReady(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(twoCPUs, "disruption: {consolidateAfter: 5m}"))
		w.deploy(app("build", 4, "1200m"))
		w.scale("build", 0)
		w.Advance(time.Minute)
		for _, m := range w.live()[:2] {
			w.Cluster.Kubelets.Crash(m.ID)
		}
		w.Advance(10 * time.Minute)
		w.wantMachines(0, 4)
	})
}
