package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

const evictions = "create pods/eviction"

// surgeScenario runs the app "web", whose pods take 20 seconds to start, and has its machines drift.
func surgeScenario(t *testing.T, manifests string, test func(*testing.T, world)) {
	t.Helper()
	podScenario(t, func(t *testing.T, w world) {
		w.startPodsIn(20 * time.Second)
		w.apply(pool(neverMoved))
		w.deploy(manifests)
		w.apply(class("userData: echo edited"))
		test(t, w)
	})
}

func (w world) startPodsIn(d time.Duration) {
	w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStart = d })
}

func webBudgetOf(field string) string {
	return strings.Replace(webBudget(0), "maxUnavailable: 0", field, 1)
}

func withSpec(app, field string) string {
	return strings.Replace(app, "  selector:", "  "+field+"\n  selector:", 1)
}

func (w world) ownerless() []*corev1.Pod {
	return slices.DeleteFunc(w.podsOf("web"), func(p *corev1.Pod) bool { return len(p.OwnerReferences) > 0 || p.DeletionTimestamp != nil })
}

func (w world) untilReleased() *corev1.Pod {
	w.T.Helper()
	for end := time.Now().Add(2 * boot); len(w.ownerless()) == 0; w.RunUntil(time.Now().Add(time.Second)) {
		if time.Now().After(end) {
			w.T.Fatal("no pod was released")
		}
	}
	return w.ownerless()[0]
}

// keepsReady lets time pass, in which "web" must never have fewer ready pods than a floor.
func (w world) keepsReady(floor int, d time.Duration) {
	w.T.Helper()
	w.during(d, func() {
		if ready := w.readyPods("web"); ready < floor {
			w.T.Fatalf("only %d pods are ready, and %d must be", ready, floor)
		}
	})
}

func (w world) wantRolled(replicas int) {
	w.T.Helper()
	w.wantAtRest()
	want(w.T, "the number of pods", len(w.podsOf("web")), replicas)
	want(w.T, "the pods with no owner", len(w.ownerless()), 0)
	want(w.T, "whether the first machine still runs", w.launched()[0].Live(), false)
}

func (w world) cannotSurge() (reasons []string) {
	var report state.SavingsReport
	want(w.T, "the error", w.store.Fill(w.T.Context(), &report), nil)
	for _, pod := range report.CannotSurge {
		reasons = append(reasons, pod.Reason)
	}
	return reasons
}

func TestARollKeepsAsManyPodsReadyAsARollingUpdate(t *testing.T) {
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
	for name, c := range map[string]struct {
		manifests             string
		replicas, floor, most int
	}{
		"one replica":            {app("web", 1, "200m"), 1, 1, 2},
		"one with minAvailable":  {app("web", 1, "200m") + webBudgetOf("minAvailable: 1"), 1, 1, 2},
		"three":                  {app("web", 3, "200m") + webBudget(1), 3, 3, 4},
		"two on different Nodes": {app("web", 2, "200m", apart), 2, 2, 3},
		"eight":                  {app("web", 8, "200m"), 8, 6, 10},
		"four that may not surge": {
			withSpec(app("web", 4, "200m"), "strategy: {rollingUpdate: {maxSurge: 0}}"), 4, 3, 4,
		},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, c.manifests, func(t *testing.T, w world) {
				w.during(3*boot, func() {
					running := slices.DeleteFunc(w.podsOf("web"), func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
					if ready := w.readyPods("web"); ready < c.floor || len(running) > c.most {
						t.Fatalf("%d of %d pods are ready", ready, len(running))
					}
				})
				w.wantRolled(c.replicas)
				want(t, "the number of evictions", w.Count("pods", evictions), c.replicas)
				want(t, "the number of machines launched", len(w.launched()), 2*len(w.live()))
			})
		})
	}
}

func TestAPodThatMustNotRunTwiceIsEvictedFirstAndIsNamed(t *testing.T) {
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], volumeName: data}}`
	for reason, manifests := range map[string]string{
		"Recreate":        withSpec(app("web", 1, "200m"), "strategy: {type: Recreate}"),
		"NoMaxSurge":      withSpec(app("web", 1, "200m"), "strategy: {rollingUpdate: {maxSurge: 0}}"),
		"OptedOut":        strings.Replace(app("web", 1, "200m"), "metadata: {labels:", `metadata: {annotations: {fleetwright/surge: "false"}, labels:`, 1),
		"ExclusiveVolume": app("web", 1, "200m", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]") + volume,
	} {
		t.Run(reason, func(t *testing.T) {
			surgeScenario(t, manifests, func(t *testing.T, w world) {
				w.during(2*boot, func() { want(t, "the pods with no owner", len(w.ownerless()), 0) })
				w.wantRolled(1)
				want(t, "why plan says that it cannot surge", fmt.Sprint(w.cannotSurge()), "["+reason+"]")
			})
		})
	}
}

func TestAPoolCanOptOutOfSurging(t *testing.T) {
	surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
		w.apply(strings.Replace(pool(neverMoved), "name: default", `name: default, annotations: {fleetwright/surge: "false"}`, 1))
		w.during(2*boot, func() { want(t, "the pods with no owner", len(w.ownerless()), 0) })
		w.wantRolled(1)
	})
}

func TestABudgetThatMeansNeverStillHolds(t *testing.T) {
	for _, field := range []string{"maxUnavailable: 0", "maxUnavailable: 0%", "minAvailable: 100%", "minAvailable: 2"} {
		t.Run(field, func(t *testing.T) {
			surgeScenario(t, app("web", 1, "200m")+webBudgetOf(field), func(t *testing.T, w world) {
				w.Advance(2 * boot)
				w.wantMachines(1, 1)
				w.Cluster.Delete(w.Cluster.Nodes()[0])
				w.Advance(boot)
				want(t, "whether the pod is still there", w.podsOf("web")[0].Spec.NodeName, w.claim(w.launched()[0].ID).Status.NodeName)
				want(t, "the pods with no owner", len(w.ownerless()), 0)
			})
		})
	}
}

func TestAReleasedPodGoesBackIfItIsProtectedMeanwhile(t *testing.T) {
	for name, protect := range map[string]func(world, *corev1.Pod){
		"by a budget": func(w world, _ *corev1.Pod) { w.kubectl(webBudget(0)) },
		"by the annotation": func(w world, p *corev1.Pod) {
			want(w.T, "the error", kubesim.Edit(w.Cluster.Cluster, p, func(p *corev1.Pod) { p.Annotations["karpenter.sh/do-not-disrupt"] = "true" }), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
				old := w.untilReleased()
				protect(w, old)
				w.keepsReady(1, boot)
				want(t, "the number of pods", len(w.podsOf("web")), 1)
				want(t, "the pod", w.podsOf("web")[0].Name, old.Name)
				want(t, "the pods with no owner", len(w.ownerless()), 0)
			})
		})
	}
}

func TestASuccessorThatNeverComesCostsNoDowntimeAndNoIdleMachine(t *testing.T) {
	const quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '%d'}}}"
	for name, c := range map[string]struct{ spoil, mend func(world) }{
		"it is never ready": {func(w world) { w.startPodsIn(24 * time.Hour) }, func(w world) { w.startPodsIn(time.Second) }},
		"a quota is full":   {func(w world) { w.kubectl(fmt.Sprintf(quota, 1)) }, func(w world) { w.kubectl(fmt.Sprintf(quota, 2)) }},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
				c.spoil(w)
				old := w.untilReleased()
				w.Advance(20 * time.Minute)
				want(t, "the number of pods", len(w.podsOf("web")), 1)
				want(t, "the pod", w.podsOf("web")[0].Name, old.Name)
				want(t, "the pods with no owner", len(w.ownerless()), 0)
				w.wantMachines(1, 2)
				wantText(t, fmt.Sprint(w.claim(w.launched()[0].ID).Status), "successor did not become ready", api.AnnotationSurge)

				c.mend(w)
				w.Advance(time.Hour)
				w.wantRolled(1)
			})
		})
	}
}

func TestAReleaseOutlastsWhatUsersDoMeanwhile(t *testing.T) {
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	for name, c := range map[string]struct {
		act             func(world)
		floor, replicas int
	}{
		"an autoscaler adds replicas":    {func(w world) { w.scale("web", 5) }, 2, 5},
		"an autoscaler removes replicas": {func(w world) { w.scale("web", 1) }, 1, 1},
		"it is scaled to zero":           {func(w world) { w.scale("web", 0) }, 0, 0},
		"a rollout begins":               {func(w world) { w.kubectl(app("web", 2, "210m")) }, 2, 2},
		"it is deleted":                  {func(w world) { w.Cluster.Delete(web) }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, app("web", 2, "200m")+webBudgetOf("minAvailable: 1"), func(_ *testing.T, w world) {
				w.untilReleased()
				c.act(w)
				w.keepsReady(c.floor, 2*boot)
				w.wantRolled(c.replicas)
			})
		})
	}
}

func TestAReleaseOutlastsACrashAtEachStep(t *testing.T) {
	for _, action := range []string{"patch pods", evictions} {
		for _, served := range []bool{false, true} {
			t.Run(fmt.Sprint(action, " ", served), func(t *testing.T) {
				surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
					crashed := false
					w.on(action, func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
						if crashed {
							return serve(), nil
						}
						if crashed = true; served {
							serve()
						}
						return nil, testenv.ErrCrash
					})
					w.keepsReady(1, 3*boot)
					want(t, "whether it crashed", crashed, true)
					w.wantRolled(1)
				})
			})
		}
	}
}

func TestASpotWarningStartsSuccessorsFirst(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot = 20 * time.Second })
		w.apply(pool(neverMoved, "."+spotOnly))
		w.deploy(app("web", 3, "200m"))
		want(t, "whether it is spot", w.Cloud.EC2.InterruptSpot(w.live()[0].ID), true)
		w.keepsReady(3, 2*boot)
		w.wantRolled(3)
	})
}

func TestWithoutTheRightToPatchPodsAreEvictedFirst(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		want(t, "the error", w.Cluster.Put(kube.WithoutPatching(kube.ClusterRole(kube.WithBinding))), nil)
		w.Advance(2 * boot)
		w.apply(pool(neverMoved))
		w.deploy(app("web", 1, "200m"), webBudgetOf("minAvailable: 1"))
		w.apply(class("userData: echo edited"))
		w.Advance(2 * boot)
		want(t, "whether the status says so", w.config().Cluster().PatchDenied, true)
		w.wantMachines(1, 1)

		w.kubectl(webBudget(1))
		w.Advance(2 * boot)
		w.wantRolled(1)
		want(t, "the number of patches", w.Count("pods", "patch pods"), 0)

		want(t, "the error", w.Cluster.Put(kube.ClusterRole(kube.WithBinding)), nil)
		w.Advance(2 * boot)
		want(t, "whether the status still says so", w.config().Cluster().PatchDenied, false)
	})
}

func TestAMoveThatCountedOnTheRightIsUndoneIfThatIsTakenAway(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 1, "200m"), webBudgetOf("minAvailable: 1"))
		w.send(class("userData: echo edited"))
		w.RunUntil(time.Now().Add(30 * time.Second))
		want(t, "the number of moves", len(w.Events(api.MoveStarted)), 1)
		want(t, "the error", w.Cluster.Put(kube.WithoutPatching(kube.ClusterRole(kube.WithBinding))), nil)
		w.Advance(boot)
		want(t, "the number of moves undone", len(w.Events(api.MoveUndone)), 1)
		w.wantAtRest()
	})
}

func TestAReleaseThatAWebhookRefusesBecomesAnEviction(t *testing.T) {
	surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
		w.refuse("patch pods", "admission webhook denied the request", "")
		w.Advance(2 * boot)
		w.wantRolled(1)
		wantText(t, fmt.Sprint(w.Cluster.Events()), "FailedSurge", "webhook denied")
	})
}

func TestTurningPodsOffLeavesNoPodWithoutAnOwner(t *testing.T) {
	surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
		w.startPodsIn(time.Hour)
		old := w.untilReleased()
		want(t, "the error", w.deleteResource(cfn.Event{ResourceProperties: map[string]any{"Scope": "Nodes"}}, nil), nil)
		w.Cluster.Step()
		want(t, "the pods with no owner", len(w.ownerless()), 0)
		want(t, "whether it has its label again", kubesim.Get[*corev1.Pod](w.Cluster.Cluster, old.Namespace, old.Name).Labels["pod-template-hash"] != "", true)
		w.during(boot, func() { want(t, "the pods that are released afterwards", len(w.ownerless()), 0) })
	})
}
