package kube_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// versions is a store that holds each object's version.
type versions map[string]string

func nameOf(o runtime.Object) string { return fmt.Sprintf("%T %s", o, o.(kubesim.Object).GetName()) }

func (v versions) Set(o runtime.Object)    { v[nameOf(o)] = o.(kubesim.Object).GetResourceVersion() }
func (v versions) Delete(o runtime.Object) { delete(v, nameOf(o)) }
func (v versions) Err() error {
	if len(v) > capacity {
		return errFull
	}
	return nil
}

const (
	capacity = 2000
	// A view lists up to 25 Nodes each time. It lists up to a page of 500 to confirm them, and waits for a bookmark beyond that.
	watchedNodes, pagesOfNodes = 30, 600
	latency                    = 30 * time.Millisecond
)

var errFull = errors.New("full")

func (w *world) addNodes(n int) {
	for i := range n {
		w.addNode(fmt.Sprintf("node-%04d", i))
	}
}

// changeElsewhere raises the cluster's version with a resource that the view does not follow, as a real cluster's Leases do.
func (w *world) changeElsewhere() {
	w.check(w.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", w.Version())}}))
}

func (w *world) newView() *kube.View[versions] {
	w.Helper()
	view := kube.NewView(w.client, versions{}, kube.Nodes, kube.Pods)
	w.check(view.Sync(w.Context(), ""))
	w.calls, w.fullLists = nil, 0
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

func TestAWarmViewReplaysWhatHasChanged(t *testing.T) {
	run(t, func(w *world) {
		w.addPods(3)
		w.addNodes(watchedNodes)
		view := w.newView()
		w.check(view.Sync(w.Context(), ""))
		if slices.Sort(w.calls); !slices.Equal(w.calls, []string{"list nodes", "list pods"}) {
			w.Errorf("with nothing changed it made the calls %v", w.calls)
		}
		w.addNode("a")
		w.check(w.Client().Bind(w.Context(), w.pod("pod-0000"), "a"))
		w.Delete(w.pod("pod-0001"))
		w.delay = latency
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
		if w.fullLists > 0 {
			w.Errorf("it listed again: %v", w.calls)
		}
	})
}

func TestAConfirmedViewIsCurrentWhateverItsWatchesDo(t *testing.T) {
	for name, row := range map[string]struct {
		nodes   int
		trouble func(*world)
		lists   int
	}{
		"a few Nodes, and a watch that stalls": {watchedNodes, func(w *world) { w.StallWatches(true) }, 2},
		"many, and a watch that is only quiet": {pagesOfNodes, func(*world) {}, 1},
		"many, and a watch that stalls for a second": {pagesOfNodes, func(w *world) {
			w.StallWatches(true)
			time.AfterFunc(time.Second, func() { w.StallWatches(false) })
		}, 1},
		"many, and a watch that stalls for good": {pagesOfNodes, func(w *world) { w.StallWatches(true) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.addNodes(row.nodes)
				view := w.newView()
				time.Sleep(time.Second)
				w.delay = latency
				row.trouble(w)
				w.addPod("bound", "node-0000")
				w.Delete(w.node("node-0001"))
				w.changeElsewhere()
				w.check(view.Confirm(w.Context(), time.Now()))
				w.expectCurrent(view)
				if w.fullLists != row.lists {
					w.Errorf("it listed %d resources, want %d", w.fullLists, row.lists)
				}
			})
		})
	}
}

func TestAViewFollowsResourcesThatHaveAnEtcdOfTheirOwn(t *testing.T) {
	run(t, func(w *world) {
		w.addNodes(watchedNodes)
		ofPods := kubesim.New() // whose versions are far below those of the Nodes
		client, err := kube.New(&rest.Config{Host: "https://kubesim.invalid", Transport: kubesim.Transport(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if r.URL.Path == string(kube.Pods) {
				ofPods.ServeHTTP(out, r)
			} else {
				w.ServeHTTP(out, r)
			}
		}))})
		w.check(err)
		view := kube.NewView(client, versions{}, kube.Nodes, kube.Pods)
		w.check(view.Sync(w.Context(), ""))
		w.addNode("new")
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
	})
}

func TestAViewStopsListingOnceItsStoreIsFull(t *testing.T) {
	run(t, func(w *world) {
		w.addPods(2 * capacity)
		err := kube.NewView(w.client, versions{}, kube.Pods).Sync(w.Context(), "")
		if !errors.Is(err, errFull) || w.count("list pods") != 5 {
			w.Errorf("after %d pages it returned %v", w.count("list pods"), err)
		}
	})
}

func TestAListForgetsWhatWasRememberedAndHasGone(t *testing.T) {
	run(t, func(w *world) {
		view := w.newView()
		view.Remember(kube.Pods, w.addPod("brief", "a"))
		w.Delete(w.pod("brief"))
		w.Compact()
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
	})
}

func TestAViewListsAgainWhenItsWatchCannotCatchUp(t *testing.T) {
	for name, change := range map[string]func(*world) (nodeVersion string){
		"expired":                     func(w *world) string { w.addNode("b"); w.Compact(); return "" },
		"stalled, with a new pod":     func(w *world) string { w.StallWatches(true); w.addPod("new", ""); return "" },
		"stalled, with a pod gone":    func(w *world) string { w.StallWatches(true); w.Delete(w.pod("pod-0000")); return "" },
		"stalled, for minutes":        func(w *world) string { w.StallWatches(true); w.addNode("b"); time.Sleep(3 * time.Minute); return "" },
		"stalled, after our own edit": func(w *world) string { w.StallWatches(true); return w.addNode("b").ResourceVersion },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.addPods(2)
				w.addNodes(watchedNodes)
				view := w.newView()
				w.delay = latency
				w.check(view.Sync(w.Context(), change(w)))
				w.expectCurrent(view)
			})
		})
	}
}

func TestAListThatOutlastsTheServersHistoryIsNotRepeated(t *testing.T) {
	run(t, func(w *world) {
		w.addPods(600)
		w.delay = latency
		time.AfterFunc(2*latency+latency/2, func() { // after the second page
			w.addPod("new", "")
			w.addPod("newer", "")
			w.Compact()
		})
		view := kube.NewView(w.client, versions{}, kube.Pods)
		w.check(view.Sync(w.Context(), ""))
		if w.count("watch pods") == 0 || len(view.Store) != 600 {
			w.Errorf("it has %d pods, after the calls %v", len(view.Store), w.calls)
		}
		w.check(view.Sync(w.Context(), ""))
		w.expectCurrent(view)
	})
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
			w.addNodes(20) // so that they are sometimes listed, and sometimes watched
			w.delay = latency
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
		view := kube.NewView(w.client, versions{}, kube.Resources()...)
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
