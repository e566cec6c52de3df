package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/incumbent"
)

func TestClusterObjectsAreServedAndRefusedWithAReason(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		autoMode := namedPool("auto", ".nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}")
		w.apply(namedPool("taken", ".taints: [{key: a, effect: NoSchedule}]"))
		w.kubectl(autoMode)
		w.takeOver()
		at := karpenter.NodePools.PathOf("default")
		conditions := func(r karpenter.Resource, name string) api.Conditions { return w.object(r, name).Status.Conditions }
		w.kubectl(clusterPool(), namedPool("taken", classRef)+"---\n", document(api.KindNodeOverlay, "fee", []string{"requirements: []", `priceAdjustment: "+1"`}))
		w.RunUntil(time.Now().Add(2 * time.Second))
		want(t, "the default expiry", w.pool("default").Spec.Template.Spec.ExpireAfter, "720h")
		wantCondition(t, conditions(karpenter.NodePools, "default"), api.Ready, api.True, api.Ready)
		wantCondition(t, conditions(karpenter.NodeClasses, "default"), api.Ready, api.True, api.Ready)
		wantCondition(t, conditions(karpenter.NodeOverlays, "fee"), api.Ready, api.True, api.Ready)
		wantCondition(t, conditions(karpenter.NodePools, "taken"), api.Ready, api.False, "NameTaken")
		want(t, "the applied pool's taints", len(w.pool("taken").Spec.Template.Spec.Taints), 1)
		want(t, "what was written to Auto Mode's pool", len(conditions(karpenter.NodePools, "auto"))+len(w.object(karpenter.NodePools, "auto").Annotations), 0)

		w.patch(at, `{metadata: {annotations: {fleetwright/spec: "limits: {hourlyPrice: 5.5}"}}, spec: {limits: {cpu: 100}}}`)
		w.RunUntil(time.Now().Add(2 * time.Second))
		want(t, "the limits", fmt.Sprint(w.pool("default").Spec.Limits), "map[cpu:100 hourlyPrice:5.5]")

		w.patch(at, `metadata: {annotations: {fleetwright/spec: "standbye: {count: 1}"}}`)
		w.deploy(app("web", 1, "1"))
		wantCondition(t, conditions(karpenter.NodePools, "default"), api.Ready, api.False, "ValidationFailed", "standby", "goes on serving")
		w.wantServing(1)

		w.ResetCalls()
		w.Advance(10 * time.Minute)
		for _, call := range w.Calls("pods", "") {
			if strings.HasPrefix(call.Action, "patch node") {
				t.Fatalf("at rest, the mirror wrote %s: %s", call.Path, call.Body)
			}
		}

		w.kubectlDelete(karpenter.NodeClasses.PathOf("default"), karpenter.NodeOverlays.PathOf("fee"))
		w.Advance(time.Minute)
		wantCondition(t, conditions(karpenter.NodeClasses, "default"), api.Terminating, api.True, "WaitingOnNodeClaimTermination")
		w.kubectlDelete(at)
		w.Advance(2 * boot)
		want(t, "the class", w.object(karpenter.NodeClasses, "default"), nil)
		want(t, "what is left", len(w.live())+len(w.nodeClaims())+len(w.Cluster.Nodes())+len(w.config().AllOverlays()), 0)
	})
}

func TestClusterStaticPoolsScaleAndRoll(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2, "replicas: 2", ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]")
		w.takeOver()
		w.Advance(boot)
		w.wantMachines(2, 2)
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {replicas: 3}")
		w.Advance(boot)
		w.wantServing(3)
		want(t, "status.nodes", *w.object(karpenter.NodePools, "default").Status.Nodes, 3)
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		w.Advance(5 * boot)
		w.wantServing(3)
		w.wantMachines(3, 6)
	})
}

func TestClusterNodeClaimsNeverOutnumberAPoolsLimit(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool("replicas: 2", "limits: {nodes: 3}", ".requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]"))
		w.takeOver()
		w.Advance(boot)
		// The mirror falls behind, so that one run finds both a machine's end and its replacement.
		var next time.Time
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if call.Action == "list nodeclaims" {
				if time.Now().Before(next) {
					return nil, fmt.Errorf("the API server is busy")
				}
				next = time.Now().Add(20 * time.Second)
			}
			if call.Action == "create nodeclaims" && len(w.nodeClaims()) >= 3 {
				t.Error("a fourth NodeClaim was made")
			}
			return serve(), nil
		}
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		w.Advance(3 * boot)
		w.wantMachines(2, 4)
	})
}

func TestClusterNodeClaimsAndTheirNodesAreDeletedTogether(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		names := w.underKarpenter(2)
		w.kubectl(webBudget(0))
		w.takeOver()
		w.kubectlDelete(karpenter.NodeClaims.PathOf(names[0]))
		w.Advance(boot)
		wantCondition(t, w.object(karpenter.NodeClaims, names[0]).Status.Conditions, "Drained", api.Unknown, "Draining", "PodDisruptionBudget")
		want(t, "the ready pods", w.readyPods("web"), 2)
		want(t, "whether an event says why", w.hasEvent("NodeClaim", "DisruptionTerminating"), true)
		w.kubectl(webBudget(1))
		w.Advance(2 * boot)
		want(t, "the deleted claim", w.object(karpenter.NodeClaims, names[0]), nil)
		w.wantServing(2)

		for _, n := range w.Cluster.Nodes() {
			w.Cluster.Delete(n)
		}
		w.Advance(3 * boot)
		want(t, "the claim of a deleted Node", w.object(karpenter.NodeClaims, names[1]), nil)
		w.wantAtRest()
		w.wantServing(len(w.Cluster.Nodes()))
	})
}

func TestClusterMachinesOutlastTheirCRDs(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		names := w.underKarpenter(2)
		w.takeOver()
		before := w.population()
		// The API server marks a CRD, deletes its objects, and removes it once they have gone.
		for _, r := range karpenter.Served {
			w.patch(karpenter.CRDsPath+"/"+r.CRD(), "metadata: {finalizers: [customresourcecleanup.apiextensions.k8s.io]}")
			w.kubectlDelete(karpenter.CRDsPath + "/" + r.CRD())
		}
		w.kubectlDelete(karpenter.NodePools.PathOf("default"), karpenter.NodeClasses.PathOf("default"), karpenter.NodeClaims.PathOf(names[0]), karpenter.NodeClaims.PathOf(names[1]))
		w.Advance(time.Minute)
		want(t, "the objects that we hold back", len(w.nodeClaims())+len(kubesim.List[*kubesim.EC2NodeClass](w.Cluster.Cluster)), 0)
		want(t, "a Node's owners", len(w.Cluster.Nodes()[0].OwnerReferences), 0)
		for _, r := range karpenter.Served {
			w.patch(karpenter.CRDsPath+"/"+r.CRD(), "metadata: {finalizers: null}")
		}
		w.Advance(boot)
		w.installCRDs()
		w.Advance(boot)
		wantText(t, w.config().Takeover().Problem, "NodePool/default", "went with a CRD")
		w.kubectl(class(), "---\n", clusterPool())
		w.Advance(boot)
		w.wantServing(2)
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestClusterMirrorErrorsStopNoLaunchOrDrain(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.on("list nodeclaims", func(awssim.Call, func() *http.Response) (*http.Response, error) {
			return nil, fmt.Errorf("a webhook is down")
		})
		w.Cluster.Delete(w.Cluster.Nodes()[0])
		w.Advance(10 * boot)
		w.wantMachines(1, 2)
		w.wantAtRest()
		want(t, "the phase", w.config().Takeover().Phase, state.Serving)
		wantText(t, w.config().Takeover().Problem, "a webhook is down")
		want(t, "Karpenter's tag on a machine without a NodeClaim", w.live()[0].Tags[karpenter.TagNodePool], "")
		w.Intercept = nil
		w.Advance(boot)
		w.wantServing(1)
	})
}

func handMade(name, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: %s, labels: {%s}},
  spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, %s}}`+"\n---\n", name, labels, spec)
}

func TestClusterHandMadeNodeClaimsLaunchOnce(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool("limits: {cpu: 4}"))
		w.takeOver()
		w.crashAfter("CreateFleet")
		w.deploy(
			handMade("alone", "team: ml", onDemand+`, resources: {requests: {cpu: 8}}, taints: [{key: gpu, effect: NoSchedule}]`),
			handMade("pooled", "karpenter.sh/nodepool: default", "requirements: [{key: size, operator: In, values: [small]}]"),
			handMade("over", "karpenter.sh/nodepool: default", `requirements: [], resources: {requests: {cpu: 8}}`),
			handMade("absurd", "", `requirements: [], resources: {requests: {cpu: "1e-999999999"}}`),
		)
		w.Advance(time.Minute)
		w.wantMachines(2, 2)
		wantCondition(t, w.object(karpenter.NodeClaims, "over").Status.Conditions, api.Launched, api.Unknown, "LimitReached")
		wantCondition(t, w.object(karpenter.NodeClaims, "absurd").Status.Conditions, api.Launched, api.Unknown, "ValidationFailed", "not a quantity")
		w.Advance(10 * time.Minute)
		nodes := map[string]*corev1.Node{}
		for _, o := range w.nodeClaims() {
			wantCondition(t, o.Status.Conditions, api.Ready, api.True, api.Ready)
			nodes[o.Name] = kubesim.Get[*corev1.Node](w.Cluster.Cluster, "", o.Status.NodeName)
		}
		want(t, "the claims that are left", len(nodes), 2)
		alone := nodes["alone"]
		want(t, "a Node's labels", alone.Labels["team"]+alone.Labels["karpenter.sh/nodepool"]+nodes["pooled"].Labels["size"], "mlsmall")
		wantText(t, w.Cloud.EC2.Host(path.Base(alone.Spec.ProviderID)).UserData, "team=ml")
		want(t, "its taints", fmt.Sprint(alone.Spec.Taints), "[{gpu  NoSchedule <nil>}]")
		want(t, "whether it has the CPU", alone.Status.Allocatable.Cpu().MilliValue() >= 8000, true)

		w.handBack()
		w.Advance(time.Minute)
		w.wantMachines(0, 0)
		w.takeOver()
		w.Advance(boot)
		w.wantMachines(2, 2)
		w.kubectlDelete(karpenter.NodeClaims.PathOf("alone"))
		w.Advance(boot)
		w.wantMachines(1, 2)
		want(t, "the pools", fmt.Sprint(w.config().PoolNames()), "[default]")
		want(t, "the problem", w.config().Takeover().Problem, "")
	})
}

func TestClusterNodeClaimsOfMachinesThatEC2DoesNotKnowAreRemoved(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool())
		for i, conditionType := range []string{"Launched", "Registered"} {
			name := strings.ToLower(conditionType)
			w.kubectl(handMade(name, "karpenter.sh/nodepool: default", "requirements: []"))
			w.patch(karpenter.NodeClaims.PathOf(name)+"/status",
				fmt.Sprintf("status: {providerID: aws:///a/i-%017d, conditions: [%s]}", i, incumbent.Condition(conditionType, conditionType)))
		}
		w.takeOver()
		w.Advance(time.Minute)
		want(t, "the claim whose Node has come and gone", w.object(karpenter.NodeClaims, "registered"), nil)
		want(t, "the claims of machines that may be too new to show", len(w.nodeClaims()), 1)
		w.Advance(10 * time.Minute)
		want(t, "the claims", len(w.nodeClaims()), 0)
		w.wantMachines(0, 0)
	})
}

func TestClusterObjectsThatOthersKeepRewritingStillGo(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		at := karpenter.NodeClaims.PathOf(w.underKarpenter(1)[0])
		w.takeOver()
		w.scale("web", 0)
		w.kubectlDelete(at)
		var rewrites atomic.Int64
		w.on("list nodeclaims", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			listed := serve()
			if rewrites.Add(1) < 1000 { // each rewrite brings on another run
				_ = controlplane.Patch(t.Context(), w.Cluster.Client(), at, fmt.Sprintf(`metadata: {annotations: {seen: "%d"}}`, rewrites.Load())) // it fails once the claim has gone
			}
			return listed, nil
		})
		w.RunUntil(time.Now().Add(2 * time.Minute))
		want(t, "the claims", len(w.nodeClaims()), 0)
	})
}
