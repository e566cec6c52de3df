package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func TestARollWaitsForAPodThatIsLeavingItsReplacement(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(twoCPUs, neverMoved))
		w.deploy(app("web", 1, "1200m"))
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStop = 25 * time.Second })
		old := w.Cluster.Nodes()[0].Name
		w.apply(class("userData: echo edited"))
		for end := time.Now().Add(boot); len(w.Cluster.Nodes()) < 2 && time.Now().Before(end); {
			w.RunUntil(time.Now().Add(time.Second))
		}
		next := slices.DeleteFunc(w.Cluster.Nodes(), func(n *corev1.Node) bool { return n.Name == old })[0].Name
		w.kubectl(`{apiVersion: v1, kind: Pod, metadata: {name: left}, spec: {nodeName: ` + next + `, containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}}`)
		w.check(w.Cluster.Client().DeletePod(t.Context(), kubesim.Get[*corev1.Pod](w.Cluster.Cluster, "default", "left"), 30))
		w.Advance(boot)
		want(t, "the number of moves that were undone", len(w.Events(api.MoveUndone)), 0)
		w.wantMachines(1, 2)
	})
}

func TestACycleThatWasHeldUpHeedsANodeThatWasProtectedMeanwhile(t *testing.T) {
	for name, spec := range map[string][]string{
		"of a static pool": {twoCPUs, "replicas: 1", "disruption: {onDrift: Replace}", ".readyTimeout: 10m", ".terminationGracePeriod: 5m"},
		"for pods":         {twoCPUs, neverMoved},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(spec...))
				w.deploy(app("web", 1, "1200m"))
				old := w.Cluster.Nodes()[0]
				w.on("PutEvents", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if call.Caller == "pods" && bytes.Contains(call.Body, []byte(api.NodeClaimReady)) {
						w.check(kubesim.Edit(w.Cluster.Cluster, old, func(n *corev1.Node) {
							metav1.SetMetaDataAnnotation(&n.ObjectMeta, "karpenter.sh/do-not-disrupt", "true")
						}))
						time.Sleep(70 * time.Second)
					}
					return serve(), nil
				})
				w.apply(class("userData: echo edited"))
				w.Advance(2 * boot)
				want(t, "the number of moves that were undone", len(w.Events(api.MoveUndone)), 1)
				want(t, "the number of evictions", w.evictions(), 0)
			})
		})
	}
}

// A new pod takes the room that a consolidation counted on, and the pool's limit allows no other.
func TestADrainThatHasLostItsRoomDoesNotShieldItsMachine(t *testing.T) {
	for name, row := range map[string]struct {
		act  func(world, api.NodeClaim)
		took time.Duration
	}{
		"from expiry":           {func(world, api.NodeClaim) {}, time.Hour},
		"from its own deletion": {func(w world, c api.NodeClaim) { w.send(deletion(api.KindNodeClaim, c.Metadata.Name)) }, 2 * time.Minute},
		"from its Node's": {func(w world, c api.NodeClaim) {
			w.Cluster.Delete(kubesim.Get[*corev1.Node](w.Cluster.Cluster, "", c.Status.NodeName))
		}, 2 * time.Minute},
		"from its pool's": {func(w world, _ api.NodeClaim) { w.send(deletion(api.KindNodePool, "default")) }, 12 * time.Minute},
		"even at once":    {func(w world, _ api.NodeClaim) { w.send(deletion(api.KindNodePool, "default") + "now: true\n") }, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs, "limits: {nodes: 2}", ".expireAfter: 1h", "disruption: {consolidateAfter: 30s}"))
				w.deploy(app("web", 1, "800m"), app("first", 1, "1"))
				w.deploy(app("api", 1, "800m"), app("second", 1, "1"))
				var once sync.Once
				w.on("patch nodes", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
					if bytes.Contains(call.Body, []byte(`"unschedulable":true`)) {
						once.Do(func() { w.kubectl(app("late", 1, "800m")) })
					}
					return serve(), nil
				})
				w.scale("first", 0)
				w.scale("second", 0)
				w.Advance(20 * time.Minute)
				stuck := details[api.NodeClaim](w, api.NodeClaimDrainStuck)
				want(t, "the number of stuck drains", len(stuck), 1)

				row.act(w, stuck[0])
				w.Advance(row.took)
				want(t, "whether it still runs", slices.ContainsFunc(w.live(), func(i ec2sim.Instance) bool { return i.ID == stuck[0].Metadata.Name }), false)
			})
		})
	}
}

func TestOfTwoMachinesThatJoinTogetherTheDriftedOneGetsNoPod(t *testing.T) {
	for earlier := range 4 { // which changes the order of their ids
		t.Run(fmt.Sprint(earlier), func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs, neverMoved))
				for range earlier {
					must(w.Cloud.EC2.LaunchForeign(ec2sim.Foreign{}))
				}
				w.kubectl(app("web", 1, "1200m"))
				w.Advance(5 * time.Second)
				w.apply(class("userData: echo edited"))
				w.scale("web", 2)
				w.Advance(5 * time.Second)
				w.scale("web", 1)
				w.Cluster.SetDown(true)
				w.Advance(2 * time.Minute)
				w.Cluster.SetDown(false)
				w.Advance(2 * boot)
				want(t, "the number of ready pods", w.readyPods("web"), 1)
				want(t, "the number of evictions", w.evictions(), 0)
			})
		})
	}
}
