package kube_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// world is a client that reaches a simulated cluster as a function does: through EKS, under the ClusterRole.
type world struct {
	*testing.T
	*kubesim.EKS
	cloud  *awssim.Cloud
	client *kube.Client
	// calls holds the actions so far. before, if set, runs ahead of each.
	calls  []string
	before func(action string)
	// cutAt, if set, is the byte at which the server closes each watch.
	cutAt int64
	// delay is how long each answer takes, and then the first event of a watch.
	delay time.Duration
	// fullLists counts the lists of a whole resource.
	fullLists int
}

func run(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		cloud, err := awssim.New(awssim.Options{})
		w := &world{T: t, cloud: cloud}
		w.check(err)
		w.EKS = kubesim.Attach(cloud)
		var mu sync.Mutex
		transport := w.Transport("pods", func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			time.Sleep(w.delay)
			mu.Lock()
			defer mu.Unlock()
			if w.calls = append(w.calls, call.Action); w.before != nil {
				w.before(call.Action)
			}
			response := serve()
			if w.cutAt > 0 && strings.HasPrefix(call.Action, "watch") {
				response.Body = struct {
					io.Reader
					io.Closer
				}{io.LimitReader(response.Body, w.cutAt), response.Body}
			}
			if strings.HasPrefix(call.Action, "watch") {
				response.Body = &lateBody{response.Body, w.delay}
			}
			return response, nil
		})
		counting := roundTripper(func(r *http.Request) (*http.Response, error) {
			if query := r.URL.Query(); query.Get("limit") == "500" && !query.Has("fieldSelector") && !query.Has("continue") {
				mu.Lock()
				w.fullLists++
				mu.Unlock()
			}
			return transport.RoundTrip(r)
		})
		w.client, err = kube.Connect(t.Context(), cloud.Config("pods", nil), account.Cluster, counting)
		w.check(err)
		test(w)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// lateBody delays the first read.
type lateBody struct {
	io.ReadCloser
	delay time.Duration
}

func (b *lateBody) Read(p []byte) (int, error) {
	time.Sleep(b.delay)
	b.delay = 0
	return b.ReadCloser.Read(p)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) count(action string) int {
	return len(slices.DeleteFunc(slices.Clone(w.calls), func(a string) bool { return a != action }))
}

func (w *world) addPod(name, node string) *corev1.Pod {
	w.Helper()
	w.check(w.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: node}}))
	return w.pod(name)
}

func (w *world) addPods(n int) {
	for i := range n {
		w.addPod(fmt.Sprintf("pod-%04d", i), "")
	}
}

func (w *world) pod(name string) *corev1.Pod {
	return kubesim.Get[*corev1.Pod](w.Cluster, "default", name)
}

func (w *world) addNode(name string) *corev1.Node {
	w.Helper()
	w.check(w.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return w.node(name)
}

func (w *world) node(name string) *corev1.Node { return kubesim.Get[*corev1.Node](w.Cluster, "", name) }

func TestAListIsOneMomentWhateverHappensBetweenItsPages(t *testing.T) {
	run(t, func(w *world) {
		w.addPods(1200)
		want := fmt.Sprint(w.Version())
		w.before = func(string) {
			if w.count("list pods") == 2 {
				w.Delete(w.pod("pod-1100"))
				w.addPod("pod-1100-b", "")
			}
		}
		var names []string
		version, err := w.client.List(w.Context(), kube.Pods, kube.Unbound, func(o runtime.Object) { names = append(names, o.(*corev1.Pod).Name) })
		if err != nil || version != want || len(names) != 1200 || names[1100] != "pod-1100" || w.count("list pods") != 3 {
			w.Errorf("listed %d pods at version %s in %d pages, want 1200 at %s in 3: %v", len(names), version, w.count("list pods"), want, err)
		}
	})
}

func TestAWatchOfUnboundPodsSeesABindingAsADeletion(t *testing.T) {
	run(t, func(w *world) {
		w.addPod("old", "")
		version, err := w.client.Version(w.Context(), kube.Pods)
		w.check(err)
		watcher, err := w.client.Watch(w.Context(), kube.Pods, kube.Unbound, version)
		w.check(err)
		defer watcher.Stop()
		w.addPod("elsewhere", "a")
		w.check(w.client.Bind(w.Context(), w.addPod("new", ""), "a"))
		for _, want := range []string{"ADDED new", "DELETED new", "BOOKMARK "} {
			event := <-watcher.ResultChan()
			if got := fmt.Sprint(event.Type, " ", event.Object.(*corev1.Pod).Name); got != want {
				w.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestEachRefusalHasItsOwnAdvice(t *testing.T) {
	for want, breakIt := range map[string]func(*world){
		"access entries": func(w *world) { w.cloud.EKS.Deny(ekssim.SignIn) },
		"cluster-role":   func(w *world) { w.Delete(kube.ClusterRoleBinding()) },
		"subnets":        func(w *world) { w.SetDown(true) },
	} {
		run(t, func(w *world) {
			breakIt(w)
			node, err := w.client.Node(w.Context(), "a")
			if err == nil || !strings.Contains(kube.Advice(err), want) {
				w.Errorf("got Node %v and error %v, want advice about %s", node, err, want)
			}
		})
	}
}

// tokenLog is a transport that notes each request's token.
type tokenLog struct {
	next   http.RoundTripper
	tokens []string
}

func (l *tokenLog) RoundTrip(r *http.Request) (*http.Response, error) {
	l.tokens = append(l.tokens, r.Header.Get("Authorization"))
	return l.next.RoundTrip(r)
}

func TestATokenIsReusedButNotOutlived(t *testing.T) {
	run(t, func(w *world) {
		log := &tokenLog{next: w.Transport("pods", nil)}
		client, err := kube.Connect(w.Context(), w.cloud.Config("pods", nil), account.Cluster, log)
		w.check(err)
		for _, pause := range []time.Duration{0, time.Minute, time.Hour} {
			time.Sleep(pause)
			_, err := client.Version(w.Context(), kube.Nodes)
			w.check(err)
		}
		if tokens := slices.Compact(log.tokens); len(tokens) != 2 {
			w.Errorf("three calls used %d tokens, want 2", len(tokens))
		}
	})
}
