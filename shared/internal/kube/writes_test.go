package kube_test

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestUpdateNodeKeepsATaintThatArrivesMeanwhile(t *testing.T) {
	run(t, func(w *world) {
		node := w.addNode("a")
		taint := func(key string) func(*corev1.Node) {
			return func(n *corev1.Node) {
				n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
			}
		}
		w.before = func(action string) {
			if action == "patch nodes" && w.count(action) == 1 {
				w.check(kubesim.Edit(w.Cluster, node, taint("theirs")))
			}
		}
		updated, err := w.client.UpdateNode(w.Context(), node, taint("ours"))
		w.check(err)
		if taints := w.node("a").Spec.Taints; len(taints) != 3 || taints[1].Key != "theirs" || updated.ResourceVersion != w.node("a").ResourceVersion {
			w.Errorf("the taints are %v", taints)
		}
	})
}

func TestADeletedNodeStaysUntilItsFinalizerGoes(t *testing.T) {
	run(t, func(w *world) {
		node, err := w.client.UpdateNode(w.Context(), w.addNode("a"), func(n *corev1.Node) { n.Finalizers = []string{"example.com/hold"} })
		w.check(err)
		w.check(w.client.DeleteNode(w.Context(), node))
		if w.node("a").DeletionTimestamp == nil {
			w.Fatal("it is not marked")
		}
		_, err = w.client.UpdateNode(w.Context(), node, func(n *corev1.Node) { n.Finalizers = nil })
		w.check(err)
		if w.node("a") != nil {
			w.Error("it is still there")
		}
		w.check(w.client.DeleteNode(w.Context(), node))
	})
}

func TestANewObjectOfTheSameNameIsNeverTouched(t *testing.T) {
	run(t, func(w *world) {
		node, pod := w.addNode("a"), w.addPod("p", "")
		w.Delete(node, pod)
		w.addNode("a")
		w.addPod("p", "")
		version := w.Version()
		updated, err := w.client.UpdateNode(w.Context(), node, func(n *corev1.Node) { n.Spec.Taints = nil })
		w.check(err)
		w.check(w.client.DeleteNode(w.Context(), node))
		w.check(w.client.Evict(w.Context(), pod))
		w.check(w.client.DeletePod(w.Context(), pod, 1))
		if err := w.client.Bind(w.Context(), pod, "a"); !kube.IsGone(err) || updated != nil || w.Version() != version {
			w.Errorf("%d writes were made; binding said %v", w.Version()-version, err)
		}
	})
}

func TestBindingNeedsItsOwnRight(t *testing.T) {
	run(t, func(w *world) {
		w.check(w.Put(kube.ClusterRole(kube.WithoutBinding)))
		if err := w.client.Bind(w.Context(), w.addPod("p", ""), "a"); !apierrors.IsForbidden(err) {
			w.Errorf("got %v", err)
		}
	})
}

func TestEvictionKeepsToBudgets(t *testing.T) {
	budget := func(name string) string {
		return "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: " + name + "}, spec: {minAvailable: 1, selector: {}}}"
	}
	run(t, func(w *world) {
		for _, name := range []string{"p", "q"} {
			w.check(kubesim.Edit(w.Cluster, w.addPod(name, "a"), func(p *corev1.Pod) {
				p.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
			}))
		}
		w.check(w.Apply(budget("one")))
		w.check(w.client.Evict(w.Context(), w.pod("p")))
		if err := w.client.Evict(w.Context(), w.pod("q")); !apierrors.IsTooManyRequests(err) || w.count("create pods/eviction") != 2 {
			w.Errorf("the second eviction gave %v, after %v", err, w.calls)
		}
		w.check(w.Apply(budget("two")))
		if err := w.client.Evict(w.Context(), w.pod("q")); !apierrors.IsInternalError(err) {
			w.Errorf("under two budgets it gave %v, want %d", err, http.StatusInternalServerError)
		}
		w.check(w.client.DeletePod(w.Context(), w.pod("q"), 7))
		if p, q := w.pod("p").DeletionGracePeriodSeconds, w.pod("q").DeletionGracePeriodSeconds; *p != 30 || *q != 7 {
			w.Errorf("the grace periods are %d and %d, want 30 and 7", *p, *q)
		}
	})
}

func TestAnEventIsMadeOnce(t *testing.T) {
	run(t, func(w *world) {
		for range 2 {
			w.check(w.client.CreateEvent(w.Context(), &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "p.1"}}))
		}
		if len(w.Events()) != 1 {
			w.Errorf("the events are %v", w.Events())
		}
	})
}
