package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// These tests have the cluster get in the way of starting successors first.

const (
	webhookDenial = "admission webhook denied the request"
	never         = 24 * time.Hour
)

func (w world) annotate(p *corev1.Pod, key, value string) {
	w.T.Helper()
	w.check(kubesim.Edit(w.Cluster.Cluster, p, func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }))
}

func (w world) revokePatching() {
	w.T.Helper()
	w.check(w.Cluster.Put(kube.WithoutPatching(kube.ClusterRole(kube.WithBinding))))
}

func (w world) wantDrainWaitingFor(parts ...string) {
	w.T.Helper()
	wantText(w.T, fmt.Sprint(w.claim(w.launched()[0].ID).Status), parts...)
}

func TestAStuckDrainLeavesADeploymentThatCannotSurgeItsFloor(t *testing.T) {
	surgeScenario(t, withSpec(app("web", 4, "200m"), "strategy: {rollingUpdate: {maxSurge: 0}}"), func(_ *testing.T, w world) {
		w.startPodsIn(never)
		w.keepsReady(3, 15*time.Minute)
		w.wantDrainWaitingFor("more of its Deployment's pods", "delete this one")
	})
}

func TestRefusedEvictionsReleaseNoMoreThanMaxSurge(t *testing.T) {
	surgeScenario(t, app("web", 4, "200m")+webBudgetOf("minAvailable: 4"), func(t *testing.T, w world) {
		w.during(2*boot, func() {
			if released := len(w.ownerless()); released > 1 {
				t.Fatalf("%d pods are released, and maxSurge is 1", released)
			}
		})
		w.wantRolled(4)
	})
}

func TestPodsWhoseReleaseIsRefusedGoOneAtATime(t *testing.T) {
	surgeScenario(t, app("web", 3, "200m"), func(_ *testing.T, w world) {
		w.refuse("patch pods", webhookDenial, "")
		w.keepsReady(2, 2*boot)
		w.wantRolled(3)
	})
}

// A budget that counts replicas expects no pod while only a released one exists, and then allows no eviction.
func TestAnExpiredMachineEndsThoughItsReleasedPodCannotBeEvicted(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved, ".expireAfter: 20m"))
		w.deploy(app("web", 1, "200m"), webBudget(1))
		w.kubectl("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '1'}}}")
		w.RunUntil(w.launched()[0].Launched.Add(45 * time.Minute))
		want(t, "whether the first machine still runs", w.launched()[0].Live(), false)
	})
}

func TestAReleaseEndsWithoutTheRightToPatch(t *testing.T) {
	for name, c := range map[string]struct {
		act      func(world, *corev1.Pod)
		replicas int
	}{
		"it is scaled to zero": {func(w world, _ *corev1.Pod) { w.scale("web", 0) }, 0},
		"the pod opts out":     {func(w world, p *corev1.Pod) { w.annotate(p, api.AnnotationSurge, "false") }, 1},
		"Deployments cannot be read either": {func(w world, _ *corev1.Pod) {
			role := kube.WithoutPatching(kube.ClusterRole(kube.WithBinding))
			for i, rule := range role.Rules {
				if slices.Contains(rule.Resources, "deployments") {
					role.Rules[i] = rbacv1.PolicyRule{APIGroups: rule.APIGroups, Verbs: rule.Verbs, Resources: []string{"daemonsets"}}
				}
			}
			w.check(w.Cluster.Put(role))
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, app("web", 1, "200m"), func(_ *testing.T, w world) {
				old := w.untilReleased()
				w.revokePatching()
				c.act(w, old)
				w.Advance(15 * time.Minute)
				w.wantRolled(c.replicas)
			})
		})
	}
}

func TestABudgetThatMeansNeverHoldsAReleasedPodWithoutTheRightToPatch(t *testing.T) {
	surgeScenario(t, app("web", 1, "200m"), func(t *testing.T, w world) {
		w.startPodsIn(7 * time.Minute) // by then the loss of the right has been noticed
		old := w.untilReleased()
		w.revokePatching()
		w.kubectl(webBudget(0))
		w.Advance(12 * time.Minute)
		want(t, "whether the pod is still there", kubesim.Get[*corev1.Pod](w.Cluster.Cluster, old.Namespace, old.Name) != nil, true)
		w.wantDrainWaitingFor("cannot be given back", "cannot patch")

		w.check(w.Cluster.Put(kube.ClusterRole(kube.WithBinding)))
		w.Advance(boot)
		want(t, "the pods with no owner", len(w.ownerless()), 0)
	})
}

func TestAMoveThatAWebhookRefusesKeepsNoIdleMachine(t *testing.T) {
	for name, c := range map[string]struct{ manifests, action string }{
		"the eviction":               {withSpec(app("web", 1, "200m"), "strategy: {type: Recreate}"), evictions},
		"the eviction after release": {app("web", 1, "200m"), evictions},
		"the release that it needs":  {app("web", 1, "200m") + webBudgetOf("minAvailable: 1"), "patch pods"},
	} {
		t.Run(name, func(t *testing.T) {
			surgeScenario(t, c.manifests, func(t *testing.T, w world) {
				w.refuse(c.action, webhookDenial, "")
				w.Advance(35 * time.Minute)
				w.wantMachines(1, 2)
				want(t, "the pods with no owner", len(w.ownerless()), 0)
				if name != "the eviction after release" {
					w.wantDrainWaitingFor(webhookDenial)
				}

				w.Intercept = nil
				w.Advance(time.Hour)
				w.wantRolled(1)
			})
		})
	}
}

func TestHandbackLeavesNoPodWithoutAnOwner(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool(), app("web", 3, "200m"))
		w.takeOver()
		w.Advance(boot)
		w.startPodsIn(4 * time.Minute)
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		w.untilReleased()

		// A release in the handback's last minutes could land after the handback has undone the others.
		began := time.Now()
		w.on("patch pods", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if strings.Contains(string(call.Body), `"pod-template-hash":null`) && time.Since(began) > 3*time.Minute {
				t.Errorf("a pod was released %s into the handback", time.Since(began))
			}
			return serve(), nil
		})
		w.handBack()
		want(t, "the pods with no owner", len(w.ownerless()), 0)
	})
}

func TestALostLeaseLeavesNoPodWithoutAnOwner(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.Advance(boot)
		w.startPodsIn(never)
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		w.untilReleased()
		time.Sleep(16 * time.Minute) // no worker runs
		want(t, "whether Karpenter leads", w.karpenterLeads(), true)
		w.Advance(20 * time.Minute)
		want(t, "the pods with no owner", len(w.ownerless()), 0)
	})
}
