package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// twoCores gives each pod of one core a machine of its own.
const twoCores = ".requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large]}]"

// spare returns a buffer, and its PodTemplate.
func spare(name string, replicas int, cpu string, spec ...string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PodTemplate
metadata: {name: %[1]s}
template:
  metadata: {labels: {app: %[1]s}}
  spec:
    containers: [{name: app, image: app, resources: {requests: {cpu: %[3]q, memory: 512Mi}}}]
    %[4]s
---
{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: %[1]s}, spec: {podTemplateRef: {name: %[1]s}, replicas: %[2]d}}
---
`, name, replicas, cpu, strings.Join(spec, "\n    "))
}

func bufferPath(name string) string {
	return (&karpenter.CapacityBuffer{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}).Path()
}

func bufferScenario(t *testing.T, pool []string, test func(*testing.T, world)) {
	t.Helper()
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool(append(pool, atOnce)...))
		w.takeOver()
		test(t, w)
	})
}

func (w world) wantBuffer(name, reason string, inMessage ...string) {
	w.T.Helper()
	c := must(kube.Get[karpenter.CapacityBuffer](w.T.Context(), w.Cluster.Client(), bufferPath(name))).Status.Conditions.Get(karpenter.Provisioning)
	want(w.T, "the reason of "+name+" ("+c.Message+")", c.Reason, reason)
	wantText(w.T, c.Message, inMessage...)
}

// wantNoChurn checks that no machine or pod comes or goes for a while.
func (w world) wantNoChurn() {
	w.T.Helper()
	before := w.population()
	w.Advance(10 * time.Minute)
	want(w.T, "the machines and pods", w.population(), before)
}

func TestBufferKeepsRoomRefillsItAndGivesItBack(t *testing.T) {
	bufferScenario(t, []string{twoCores}, func(t *testing.T, w world) {
		w.kubectl(spare("spare", 2, "1"))
		w.Advance(10 * time.Second)
		w.wantBuffer("spare", "RequiresNewCapacity", "0 of 2")
		w.Advance(boot)
		w.wantBuffer("spare", "FitsExistingCapacity")
		w.wantNoChurn()
		w.wantMachines(2, 2)
		want(t, "the pending pods", len(w.podReport()), 0)

		w.kubectl(app("web", 1, "1"))
		w.Advance(5 * time.Second)
		want(t, "the pods that started at once", w.readyPods("web"), 1)
		w.wantMachines(3, 3)
		w.Advance(boot)
		w.wantBuffer("spare", "FitsExistingCapacity")

		w.kubectlDelete(bufferPath("spare"))
		w.Advance(boot)
		w.wantMachines(1, 3)
	})
}

func TestBufferHeedsAntiAffinityAndFollowsItsDeployment(t *testing.T) {
	bufferScenario(t, nil, func(_ *testing.T, w world) {
		const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
		w.deploy(app("web", 2, "100m", apart),
			"{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: web}, spec: {scalableRef: {kind: Deployment, name: web}, percentage: 50}}")
		w.wantMachines(3, 3)
		w.scale("web", 4)
		w.Advance(boot)
		w.wantBuffer("web", "FitsExistingCapacity", "2 of 2")
		w.wantMachines(6, 6)
	})
}

func TestBufferThatShrinksGetsASmallerMachineAndKeepsItsRefill(t *testing.T) {
	bufferScenario(t, nil, func(t *testing.T, w world) {
		w.deploy(spare("spare", 30, "1"))
		large := w.hourlyPrice()
		w.patch(bufferPath("spare"), "spec: {replicas: 1}")
		w.Advance(10 * time.Minute)
		w.wantBuffer("spare", "FitsExistingCapacity")
		want(t, "the machines", len(w.live()), 1)
		if w.hourlyPrice() > large/10 {
			t.Errorf("the price went from %s to %s", large, w.hourlyPrice())
		}

		// A pod takes the room so soon after that move that it could have been one of the move's own.
		w.deploy(app("web", 1, "900m"), app("api", 1, "900m"))
		w.wantNoChurn()
		var report state.SavingsReport
		w.check(w.store.Fill(t.Context(), &report))
		want(t, "whether the refill is kept", slices.ContainsFunc(report.Groups, func(g state.BlockedGroup) bool { return g.Reason == "BufferRefill" }), true)
	})
}

func TestBufferIsRolledWithItsRoomFirst(t *testing.T) {
	bufferScenario(t, []string{twoCores}, func(t *testing.T, w world) {
		w.deploy(spare("spare", 2, "1"))
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {annotations: {roll: one}}}}")
		w.during(boot, func() {
			if ready := len(slices.DeleteFunc(w.Cluster.Nodes(), func(n *corev1.Node) bool { return n.Labels["karpenter.sh/initialized"] == "" })); ready < 2 {
				t.Fatalf("only %d Nodes are up", ready)
			}
		})
		w.wantMachines(2, 4)
		w.wantBuffer("spare", "FitsExistingCapacity")
	})
}

func TestBufferYieldsToAPodAtALimit(t *testing.T) {
	bufferScenario(t, []string{"limits: {cpu: 4}"}, func(t *testing.T, w world) {
		w.deploy(spare("spare", 10, "1", "nodeSelector: {topology.kubernetes.io/zone: us-east-1a}"))
		w.wantBuffer("spare", "RequiresNewCapacity", "limit")
		w.wantNoChurn()
		w.deploy(app("web", 1, "3", "nodeSelector: {topology.kubernetes.io/zone: us-east-1b}"))
		w.Advance(boot)
		want(t, "the ready pods", w.readyPods("web"), 1)
		w.wantNoChurn()
	})
}

// kube-scheduler puts an evicted pod on the emptiest Node, which is the buffer's, and several shapes need not fit again as they were packed.
func TestBuffersComeToRestBesideConsolidation(t *testing.T) {
	for seed := range 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bufferScenario(t, nil, func(_ *testing.T, w world) {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				cpu := func() string { return fmt.Sprintf("%dm", 200+random.IntN(3000)) }
				w.deploy(spare("a", 1+random.IntN(5), cpu()), spare("b", 1+random.IntN(5), cpu()))
				w.deploy(app("web", 12, cpu()), app("api", 6, cpu()))
				w.scale("web", 3)
				w.Advance(30 * time.Minute)
				w.wantNoChurn()
				w.wantBuffer("a", "FitsExistingCapacity")
				w.wantBuffer("b", "FitsExistingCapacity")
			})
		})
	}
}

func TestBufferMachinesOutlastATakeoverAndTheirCRD(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2, "disruption: {consolidateAfter: 0s, consolidationPolicy: WhenEmpty}")
		w.scale("web", 0)
		w.deploy(spare("spare", 2, "1500m"))
		before := w.population()
		w.takeOver()
		w.Advance(time.Minute)
		w.kubectlDelete(karpenter.CRDsPath+"/"+karpenter.CapacityBuffers.CRD(), bufferPath("spare"))
		w.Advance(time.Minute)
		want(t, "the machines", w.population(), before)
		wantText(t, w.config().Takeover().Problem, "CapacityBuffer default/spare", "went with a CRD")

		w.installCRDs()
		w.deploy(spare("spare", 0, "1500m"))
		w.Advance(boot)
		want(t, "the problem", w.config().Takeover().Problem, "")
		want(t, "the machines that are left", len(w.live()), 0)
	})
}

// A bound pod's deletion shows only in the watch of pods, which may lag behind the Nodes and the buffers.
func TestNoMachineIsBoughtForAPodThatOnlyAStaleWatchShows(t *testing.T) {
	for name, row := range map[string]struct {
		then func(world)
		live int
	}{
		"in a buffer's room": {func(w world) { w.kubectl(spare("spare", 1, "1")) }, 1},
		"on a deleted Node":  {func(w world) { w.Cluster.Delete(w.Cluster.Nodes()[0]) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			clusterScenario(t, func(_ *testing.T, w world) {
				w.kubectl(clusterPool(twoCores, "disruption: {consolidateAfter: Never}"))
				w.takeOver()
				w.deploy(app("web", 1, "1"))
				w.Cluster.StallWatches(true)
				w.scale("web", 0)
				w.Cluster.Delete(w.podsOf("web")[0])
				row.then(w)
				w.Advance(3 * time.Minute)
				w.Cluster.StallWatches(false)
				w.Advance(boot)
				w.wantMachines(row.live, 1)
			})
		})
	}
}
