package e2e

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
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

func TestAWorkerThatOutlivesItsLeaseLaunchesNothing(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		// The first worker stalls as it stores its launch. Meanwhile a cold one takes the lease over.
		w.on("TransactWriteItems", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if bytes.Contains(call.Body, []byte("launch#")) {
				w.Intercept = nil
				time.Sleep(31 * time.Second)
				w.Restart()
				w.Send(deployment.PodsQueue, `{"requeue": "cluster", "names": [""]}`)
				w.Deliver(deployment.PodsQueue)
				w.wantMachines(1, 1)
			}
			return serve(), nil
		})
		w.deploy(app("web", 1, "1"))
		want(t, "whether the stall is still to come", w.Intercept != nil, false)
		w.wantAtRest()
		w.wantMachines(1, 1)
	})
}
