//go:build unix

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/largecluster"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// These run whole invocations on a fake clock, which a Benchmark cannot have. They assert only counts, and -v prints what they measure.
// CPU time and memory are those of the process, so the figures hold only for a test that runs alone.

var (
	largeNodes  = flag.Int("nodes", 200, "the size of the large cluster, which is at least 200")
	waitingPods = flag.Int("waiting-pods", 100, "how many different pods wait on a quota")
	searches    = flag.Int("searches", 2, "how many searches for moves a new pod interrupts")
)

const podsPerNode = state.MaxPods / state.MaxNodes

// cpuOf returns the CPU time of one invocation of the pods function, the simulators' included. Its message is alone in the batch.
func (w world) cpuOf(requeue string) time.Duration {
	queues := w.Cloud.SQS
	queues.Finish(queues.Take(w.Deployment.QueueName(deployment.PodsQueue), deployment.BatchSize), events.SQSEventResponse{}, nil)
	w.Send(deployment.PodsQueue, fmt.Sprintf(`{"requeue": %q, "names": [""]}`, requeue))
	runtime.GC()
	before := measure.ProcessCPU()
	want(w.T, "whether the function ran", w.Deliver(deployment.PodsQueue) > 0, true)
	return (measure.ProcessCPU() - before).Round(time.Millisecond)
}

func TestAThousandPodsWaitOnAQuotaAtNoCost(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), document(api.KindQuota, "all", []string{"limits: {cpu: 64}"}))
		for i := range 16 {
			w.apply(namedPool(fmt.Sprint("pool-", i), neverMoved))
		}
		w.deploy(app("filler", 16, "3500m"))
		var apps []string
		for i := range *waitingPods {
			apps = append(apps, app(fmt.Sprint("app-", i), 1, fmt.Sprint(8000+i, "m")))
		}
		w.kubectl(apps...)
		w.Cloud.Tick()
		t.Logf("the first cycle takes %s of CPU", w.cpuOf("cluster"))
		w.Advance(time.Minute)
		w.ResetCalls()
		t.Logf("one in which nothing has changed takes %s", w.cpuOf("cluster"))
		want(t, "the number of its transactions", w.Count("pods", "TransactWriteItems"), 0)
		want(t, "the number of pods that wait", w.config().Cluster().Pending, len(apps))
	}, testenv.WithPods(), testenv.WithCatalog(must(account.FullCatalog())))
}

func largePool(disruption string) string {
	return clusterPool(".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m6a.4xlarge]}]", disruption)
}

// fillWithApps launches machines with NodeClaims, and has the workers start again on a cluster whose Nodes are full of made-up pods.
func (w world) fillWithApps(nodes int, wrap func(http.RoundTripper) http.RoundTripper) {
	w.kubectl(largePool(neverMoved))
	w.takeOver()
	zones := w.Cloud.Zones
	for i, zone := range zones {
		w.kubectl(app(zone, (nodes+i)/len(zones), "12", "nodeSelector: {topology.kubernetes.io/zone: "+zone+"}"))
	}
	w.Advance(boot)
	for _, zone := range zones {
		w.scale(zone, 0)
	}
	w.Advance(time.Minute)
	want(w.T, "the number of NodeClaims", len(w.nodeClaims()), nodes)

	var names []string
	for _, n := range w.Cluster.Nodes() {
		names = append(names, n.Name)
	}
	w.WrapCluster = func(function string, cluster http.RoundTripper) http.RoundTripper {
		if function != "pods" {
			return cluster
		}
		return wrap(largecluster.Apps{Next: cluster, Nodes: names, Pods: nodes * podsPerNode})
	}
	w.Restart()
	w.ResetCalls()
}

func liveMB() float64 {
	runtime.GC()
	return measure.LiveHeapMB()
}

// searchHook calls a function when a search for moves begins, which is when the worker opens a watch of the unbound pods.
type searchHook struct {
	http.RoundTripper
	began *atomic.Pointer[func()]
}

func (h searchHook) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); query.Has("watch") && query.Has("fieldSelector") {
		if call := h.began.Swap(nil); call != nil {
			(*call)()
		}
	}
	return h.RoundTripper.RoundTrip(r)
}

// podDuringSearch adds a pod some real time into the next search for moves, and logs how long it then takes until CreateFleet.
func (w world) podDuringSearch(name string, began *atomic.Pointer[func()], into time.Duration) {
	arrived, took := make(chan measure.Stopwatch, 1), make(chan time.Duration, 1)
	var searching, sameInvocation atomic.Bool
	began.Store(new(func() {
		searching.Store(true)
		go func() {
			measure.SleepReally(into)
			w.kubectl(app(name, 1, "12", "nodeSelector: {karpenter.sh/nodepool: late}")) // kube-scheduler knows nothing of the made-up pods
			arrived <- measure.Start()
			w.Cluster.Step()
		}()
	}))
	w.Invoked = func(function string, _ time.Duration) {
		if function == "pods" {
			searching.Store(false)
		}
	}
	w.on("CreateFleet", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if len(arrived) > 0 {
			sameInvocation.Store(searching.Load())
			took <- (<-arrived).Elapsed()
		}
		return serve(), nil
	})
	for giveUp := time.Now().Add(10 * time.Minute); len(took) == 0 && time.Now().Before(giveUp); {
		w.RunUntil(time.Now().Add(10 * time.Second))
	}
	if w.Intercept = nil; len(took) == 0 {
		w.T.Fatalf("nothing was launched for %s", name)
	}
	w.T.Logf("a pod that comes %s into a search gets its CreateFleet after %s; in the same invocation: %t", into, (<-took).Round(time.Millisecond), sameInvocation.Load())
}

func TestALargeClusterIsMirroredAndServedDuringASearch(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		nodes, began := *largeNodes, new(atomic.Pointer[func()])
		w.fillWithApps(nodes, func(next http.RoundTripper) http.RoundTripper { return searchHook{next, began} })

		before := liveMB()
		t.Logf("a cold cycle takes %s of CPU, and the first run of the mirror %s", w.cpuOf("cluster"), w.cpuOf("mirror"))
		w.Advance(2 * time.Minute)
		w.ResetCalls()
		t.Logf("the worker then holds %.0f MB", liveMB()-before)
		time.Sleep(time.Minute)
		t.Logf("when nothing has changed, a cycle takes %s and the mirror %s", w.cpuOf("cluster"), w.cpuOf("mirror"))
		peak := 0.0
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "pods" && call.Action == "Query" {
				peak = max(peak, liveMB())
			}
			return serve(), nil
		}
		time.Sleep(time.Minute)
		w.cpuOf("mirror")
		w.Intercept = nil
		t.Logf("with the NodeClaims and the claims that the mirror has read, it holds %.0f MB", peak-before)
		want(t, "the number of changes to NodeClaims", w.Count("pods", "patch nodeclaims")+w.Count("pods", "patch nodeclaims/status"), 0)

		// Made-up pods cannot be evicted, so the budget is closed. The search still runs, to report the next moves.
		w.kubectl(largePool(`disruption: {consolidateAfter: 0s, budgets: [{nodes: "0"}]}`), strings.Replace(largePool(neverMoved), "metadata: {name: default}", "metadata: {name: late}", 1))
		for i := range *searches {
			w.podDuringSearch(fmt.Sprint("late-", i), began, time.Duration(i*nodes)*60*time.Microsecond)
		}
		w.Advance(boot)
		w.wantMachines(nodes+*searches, nodes+*searches)
		want(t, "the number of NodeClaims", len(w.nodeClaims()), nodes+*searches)
	})
}
