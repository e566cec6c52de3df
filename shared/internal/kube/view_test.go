package kube_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// versions is a store that holds each object's version.
type versions map[string]string

func nameOf(o runtime.Object) string { return fmt.Sprintf("%T %s", o, o.(kubesim.Object).GetName()) }

func (v versions) Set(o runtime.Object)    { v[nameOf(o)] = o.(kubesim.Object).GetResourceVersion() }
func (v versions) Delete(o runtime.Object) { delete(v, nameOf(o)) }

func (w *world) newView() *kube.View[versions] {
	w.Helper()
	view := kube.NewView(w.client, func() versions { return versions{} }, kube.Nodes, kube.Pods)
	w.check(view.Sync(w.Context(), ""))
	w.calls = nil
	return view
}

func (w *world) expectCurrent(view *kube.View[versions]) {
	w.Helper()
	want := versions{}
	for _, pod := range w.Pods() {
		want.Set(pod)
	}
	for _, node := range w.Nodes() {
		want.Set(node)
	}
	if diff := cmp.Diff(want, view.Store); diff != "" {
		w.Fatalf("the view differs from the cluster:\n%s", diff)
	}
}

func TestAWarmViewListsOnlyUnboundPods(t *testing.T) {
	run(t, func(w *world) {
		w.addPods(3)
		view := w.newView()
		w.check(view.Sync(w.Context(), ""))
		if !slices.Equal(w.calls, []string{"list pods"}) {
			w.Errorf("with nothing changed it made the calls %v", w.calls)
		}
		w.addNode("a")
		w.check(w.Client().Bind(w.Context(), w.pod("pod-0000"), "a"))
		w.Delete(w.pod("pod-0001"))
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
		if w.count("list nodes") != 0 || w.count("list pods") != 2 {
			w.Errorf("it listed again: %v", w.calls)
		}
	})
}

func TestAViewListsAgainWhenItsWatchCannotCatchUp(t *testing.T) {
	for name, change := range map[string]func(*world) (nodeVersion string){
		"expired":                     func(w *world) string { w.addNode("b"); w.Compact(); return "" },
		"stalled, with a new pod":     func(w *world) string { w.StallWatches(true); w.addPod("new", ""); return "" },
		"stalled, with a pod gone":    func(w *world) string { w.StallWatches(true); w.Delete(w.pod("pod-0000")); return "" },
		"stalled, for minutes":        func(w *world) string { w.StallWatches(true); w.addNode("b"); time.Sleep(2 * time.Minute); return "" },
		"stalled, after our own edit": func(w *world) string { w.StallWatches(true); return w.addNode("b").ResourceVersion },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.addPods(2)
				view := w.newView()
				w.check(view.Sync(w.Context(), change(w)))
				w.expectCurrent(view)
			})
		})
	}
}

func TestAViewThatCannotReachTheClusterFailsAndLaterRecovers(t *testing.T) {
	run(t, func(w *world) {
		view := w.newView()
		w.addPods(2)
		w.SetDown(true)
		if view.Sync(w.Context(), "") == nil {
			w.Fatal("it synced")
		}
		w.SetDown(false)
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
	})
}

func TestAViewResumesAWatchThatIsClosedWhileItGetsSomewhere(t *testing.T) {
	run(t, func(w *world) {
		view := w.newView()
		w.addPods(50)
		w.cutAt = 10
		if view.Sync(w.Context(), "") == nil {
			w.Fatal("it synced with no event")
		}
		w.cutAt = 2000
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
	})
}

func TestAViewFollowsRandomChanges(t *testing.T) {
	for seed := range uint64(5) {
		run(t, func(w *world) {
			w.Log("seed", seed)
			random, view := rand.New(rand.NewPCG(seed, 0)), w.newView()
			for range 400 {
				name := fmt.Sprint("n", random.IntN(12))
				switch pod, choice := w.pod(name), random.IntN(8); {
				case choice == 0:
					time.Sleep(time.Duration(random.IntN(100)) * time.Second)
					w.check(view.Sync(w.Context(), ""))
					w.expectCurrent(view)
				case choice == 1 && w.node(name) == nil:
					w.addNode(name)
				case choice == 1:
					w.Delete(w.node(name))
				case pod == nil:
					w.addPod(name, "")
				case choice < 5:
					w.check(kubesim.Edit(w.Cluster, pod, func(p *corev1.Pod) { p.Spec.NodeName = name }))
				default:
					w.check(w.client.DeletePod(w.Context(), pod, 0))
				}
			}
		})
	}
}

func TestAViewDoesWithoutTheOptionalResourcesUntilItMayReadThem(t *testing.T) {
	run(t, func(w *world) {
		limitRange := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "defaults"}}
		w.check(w.Put(limitRange))
		view := kube.NewView(w.client, func() versions { return versions{} }, kube.Resources()...)
		syncWithout := func(resources ...string) error {
			role := kube.ClusterRole(kube.WithBinding)
			for i := range role.Rules {
				role.Rules[i].Resources = slices.DeleteFunc(role.Rules[i].Resources, func(r string) bool { return slices.Contains(resources, r) })
			}
			w.check(w.Put(role))
			w.addNode(fmt.Sprint("n", len(w.Nodes())))
			time.Sleep(5 * time.Minute)
			return view.Sync(w.Context(), "")
		}
		optional := []string{"limitranges", "runtimeclasses", "replicasets", "statefulsets"}
		for step, lacking := range [][]string{optional, optional, nil, nil, optional} {
			w.check(syncWithout(lacking...))
			if _, has := view.Store[nameOf(limitRange)]; has != (lacking == nil) {
				w.Errorf("at step %d, the view has the LimitRange: %t", step, has)
			}
		}
		if syncWithout("daemonsets") == nil {
			w.Error("it synced without DaemonSets")
		}
	})
}
