package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestTheWatcherIsSilentAboutHeartbeatsAndPodsThatFit(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.deploy(app("web", 1, "100m"))
		w.ResetCalls()
		w.scale("web", 2)
		err := kubesim.Edit(w.Cluster.Cluster, w.Cluster.Nodes()[0], func(n *corev1.Node) { n.Status.Conditions[0].LastHeartbeatTime = metav1.Now() })
		want(t, "the error", err, nil)
		w.Advance(30 * time.Second)
		want(t, "the number of ready pods", w.readyPods("web"), 2)
		want(t, "the number of messages", w.Count("watcher", "SendMessageBatch"), 0)

		w.kubectl(app("large", 1, "16"))
		w.Advance(time.Second)
		want(t, "whether a pod that does not fit is reported", w.Count("watcher", "SendMessageBatch") > 0, true)
	})
}

func TestALonePodGetsItsCallWithinASecondEvenAfterAnOutage(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.Cluster.SetDown(true)
		w.Advance(time.Minute)
		w.Cluster.SetDown(false)
		w.Cluster.Compact()
		w.Advance(70 * time.Second)
		created := time.Now()
		w.deploy(app("web", 1, "1"))
		if waited := w.launched()[0].Launched.Sub(created); waited >= time.Second {
			t.Errorf("it waited %s of simulated time", waited)
		}
	})
}

// onLaunchIntent runs a function once, in the call that stores the first launch.
func (w world) onLaunchIntent(do func()) {
	w.on("TransactWriteItems", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
		if bytes.Contains(call.Body, []byte("launch#")) {
			w.Intercept = nil
			do()
		}
		return serve(), nil
	})
}

// runColdWorker has a second worker serve a message while the first is in a call.
func (w world) runColdWorker() {
	w.Restart()
	w.Send(deployment.PodsQueue, `{"requeue": "cluster", "names": [""]}`)
	w.Deliver(deployment.PodsQueue)
}

func TestAWorkerThatOutlivesItsLeaseLaunchesNothing(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		stalled := false
		w.onLaunchIntent(func() {
			// It cannot renew its lease either, so a cold worker takes that over.
			w.on("PutItem", func(awssim.Call, func() *http.Response) (*http.Response, error) { return nil, io.ErrUnexpectedEOF })
			time.Sleep(31 * time.Second)
			stalled, w.Intercept = true, nil
			w.runColdWorker()
			w.wantMachines(1, 1)
		})
		w.deploy(app("web", 1, "1"))
		want(t, "whether it stalled", stalled, true)
		w.wantAtRest()
		w.wantMachines(1, 1)
	})
}

func TestTheLeaseIsRenewedThroughASlowStep(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		stalled := false
		w.onLaunchIntent(func() {
			time.Sleep(100 * time.Second)
			stalled = true
			w.runColdWorker()
			w.wantMachines(0, 0)
		})
		w.deploy(app("web", 1, "1"))
		want(t, "whether it stalled", stalled, true)
		w.Advance(boot)
		w.wantAtRest()
		w.wantMachines(1, 1)
	})
}

func TestOfTwoWorkersThatPlanForOnePodOnlyOneLaunches(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.Advance(time.Minute)
		raced := false
		w.on("PutItem", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Caller == "pods" { // the first has its plan, and is about to take the lease
				raced, w.Intercept = true, nil
				w.runColdWorker()
				w.wantMachines(1, 1)
			}
			return serve(), nil
		})
		w.deploy(app("web", 1, "1"))
		want(t, "whether they raced", raced, true)
		w.wantAtRest()
		w.wantMachines(1, 1)
	})
}

func TestAWorkerThatHasLostItsLeaseMakesNoFurtherCall(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		var first sync.Once
		var late atomic.Int32
		var lost time.Time
		w.on("create pods/binding", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			first.Do(func() {
				status := w.config().Cluster()
				status.Holder, status.LeaseEnd, lost = "another", time.Now().Add(time.Minute), time.Now()
				want(t, "the error", w.store.Commit(t.Context(), state.Change{Puts: []state.Record{status}}, time.Now()), nil)
			})
			if since := time.Since(lost); since > 15*time.Second && since < time.Minute {
				late.Add(1)
			}
			if time.Since(lost) < time.Minute {
				time.Sleep(9 * time.Second)
			}
			return serve(), nil
		})
		w.kubectl(strings.ReplaceAll(app("web", 50, "10m"), "512Mi", "1Mi"))
		w.Advance(2 * boot)
		want(t, "whether it lost the lease", lost.IsZero(), false)
		want(t, "the number of bindings after its next renewal", late.Load(), 0)
		w.wantAtRest()
	})
}
