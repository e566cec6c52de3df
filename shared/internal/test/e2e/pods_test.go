package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const overZones = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"

func TestPendingPodsGetAMachine(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.kubectl(app("web", 3, "500m", "nodeSelector: {karpenter.sh/nodepool: default}"), daemon("logs", "100m", "tolerations: [{operator: Exists}]"))
		w.Advance(5 * time.Second)
		w.wantPending("Joining")
		w.Advance(boot)
		w.wantAtRest()
		w.wantMachines(1, 1)
		want(t, "the Node's label", w.Cluster.Nodes()[0].Labels["karpenter.sh/initialized"], "true")
		want(t, "the number of ready machines", len(w.Events(api.NodeClaimReady)), 1)
		want(t, "the number of groups in the report", len(w.podReport()), 0)
	})
}

func TestManyPodsInSeveralPoolsAreAllPlaced(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(neverMoved), namedPool("batch", neverMoved, anyCapacityLine, "weight: 10", "limits: {cpu: 64}"))
		w.kubectl(daemon("logs", "200m"), app("web", 90, "700m", overZones))
		for i := range 10 {
			w.kubectl(app(fmt.Sprint("service-", i), 21, fmt.Sprint(100+130*i, "m")))
		}
		w.Advance(2 * boot)
		w.wantAtRest()
		w.wantMachines(len(w.launched()), len(w.launched()))
		zones, perZone := map[string]string{}, map[string]int{}
		for _, n := range w.Cluster.Nodes() {
			zones[n.Name] = n.Labels[corev1.LabelTopologyZone]
		}
		for _, p := range w.podsOf("web") {
			perZone[zones[p.Spec.NodeName]]++
		}
		for zone, n := range perZone {
			want(t, "the number of pods in "+zone, n, 30)
		}
	})
}

const anyCapacityLine = "." + anyCapacity

func TestADevicePluginThatDoesNotTolerateOurTaintStillStarts(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Network = 90 * time.Second })
		w.kubectl(daemon("plugin", "1"), app("web", 2, "500m"))
		w.Advance(90 * time.Second)
		want(t, "whether the Node is cordoned", w.Cluster.Nodes()[0].Spec.Unschedulable, true)
		w.Advance(boot)
		w.wantAtRest()
		want(t, "the number of its pods", w.readyPods("plugin"), len(w.live()))
	})
}

func TestAPodThatNoPoolHoldsIsToldWhyOnce(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.kubectl(app("web", 1, "1", "nodeSelector: {team: ml}"))
		w.Advance(time.Minute)
		w.Restart()
		w.Advance(5 * time.Minute)
		w.wantMachines(0, 0)
		events := w.Cluster.Events()
		if len(events) != 1 || events[0].Type != corev1.EventTypeWarning {
			t.Fatalf("the events are %v, want one warning", events)
		}
		wantText(t, events[0].Message, "team")
		wantText(t, w.podReport()[0].Message, "team")
	})
}

func TestPodsWaitForALimitAndGoOnWhenItIsRaised(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool("limits: {cpu: 4}"))
		w.deploy(app("web", 4, "3"))
		want(t, "the number of ready pods", w.readyPods("web"), 1)
		w.wantPending("LimitReached", "cpu")
		w.apply(pool("limits: {cpu: 64}"))
		w.Advance(boot)
		w.wantAtRest()
	})
}

func TestPodsGoRoundAShortage(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(anyCapacityLine))
		w.Cloud.EC2.SetCapacity(ec2sim.Pool{CapacityType: ec2sim.Spot}, 0)
		w.deploy(app("web", 3, "1"))
		w.wantAtRest()
	})
}

func TestARefusedLaunchIsPacedAndReported(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.Cloud.EC2.SetQuota(ec2sim.OnDemand, 0)
		w.ResetCalls()
		w.deploy(app("web", 3, "1"))
		if calls := w.Count("pods", "CreateFleet"); calls == 0 || calls > 8 {
			t.Errorf("CreateFleet was called %d times in %s", calls, boot)
		}
		wantText(t, w.podReport()[0].Message, "VcpuLimitExceeded")
		w.Cloud.EC2.SetQuota(ec2sim.OnDemand, 100)
		w.Advance(2 * boot)
		w.wantAtRest()
	})
}

func TestACrashBuysNothingTwice(t *testing.T) {
	for _, action := range []string{"CreateFleet", "patch nodes", "create pods/binding"} {
		t.Run(action, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(neverMoved))
				w.crashAfter(action)
				w.deploy(app("web", 3, "500m"))
				w.Advance(boot)
				want(t, "whether the crash is still to come", w.Intercept != nil, false)
				w.wantAtRest()
				w.wantMachines(1, 1)
			})
		})
	}
}

func TestAMachineThatNeverJoinsIsEndedWithItsLikelyCause(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = true })
		w.kubectl(app("web", 1, "1"))
		w.Advance(14 * time.Minute)
		w.wantMachines(1, 1)
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.NoJoin = false })
		w.Advance(3*time.Minute + boot)
		wantText(t, fmt.Sprint(details[api.NodeClaim](w, api.NodeClaimDraining)[0].Status), "ReadyTimeout", "access entry")
		w.wantAtRest()
		w.wantMachines(1, 2)
	})
}

func TestAnUnreachableClusterEndsNoMachine(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce))
		w.deploy(app("web", 1, "1"))
		w.kubectl(app("late", 1, "7"))
		w.Advance(5 * time.Second)
		w.Cluster.SetDown(true)
		w.Advance(40 * time.Minute)
		w.wantMachines(2, 2)
		want(t, "the problem", w.config().Cluster().Problem.Code, state.ClusterUnreachable)
		w.Cluster.SetDown(false)
		w.Advance(boot)
		want(t, "the number of ready pods", w.readyPods("late"), 1)
		want(t, "the problem", w.config().Cluster().Problem.Code, "")
	})
}

func TestWithoutTheRightToBindPodsAreLeftToTheScheduler(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.on("create pods/binding", func(awssim.Call, func() *http.Response) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		})
		w.deploy(app("web", 3, "500m"))
		w.wantAtRest()
		w.wantMachines(1, 1)
		want(t, "whether the status says so", w.config().Cluster().BindDenied, true)
	})
}

func TestPodsAdoptAStandby(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(standby(1)))
		w.Advance(boot)
		first := w.standbys()[0]
		w.kubectl(app("web", 2, "500m"))
		w.Advance(2 * time.Second)
		for _, p := range w.podsOf("web") {
			want(t, "the pod's Node", p.Spec.NodeName, w.claim(first).Status.NodeName)
		}
		w.Advance(time.Hour)
		want(t, "the number of adoptions", len(w.Events(api.NodeClaimAdopted)), 1)
		want(t, "the number of live machines", len(w.live()), 2)
		want(t, "the number of standbys", len(w.standbys()), 1)
	})
}

func TestARequestThatAdoptsAStandbyGetsAnOpenNode(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(standby(1)))
		w.Advance(boot)
		w.apply(request("job"))
		for _, n := range w.Cluster.Nodes() {
			if n.Name == w.claim(w.wantFilled("job")[0]).Status.NodeName && len(n.Spec.Taints) == 0 {
				return
			}
		}
		t.Errorf("its Node is not open: %v", w.Cluster.Nodes())
	})
}

func TestANodeThatIsNotOursIsRoomAndIsNeverTouched(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool(atOnce))
		w.kubectl(`{apiVersion: v1, kind: Node, metadata: {name: theirs}, spec: {providerID: "aws:///us-east-1a/i-0123456789abcdef0"},
  status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10}, conditions: [{type: Ready, status: "True"}]}}`)
		w.deploy(app("web", 2, "1"))
		w.Advance(time.Hour)
		w.wantMachines(0, 0)
		want(t, "the number of patches", w.Count("", "patch nodes")+w.Count("", "delete nodes"), 0)
	})
}
