package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// These tests are about what happens between a Node's registration and its opening.

func (w world) untaint(node *corev1.Node, key string) {
	err := kubesim.Edit(w.Cluster.Cluster, node, func(n *corev1.Node) {
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
	})
	want(w.T, "the error", err, nil)
}

func TestAPodThatANodeNeedsInOrderToInitializeRunsFirst(t *testing.T) {
	const agent = "example.com/agent-not-ready"
	operator := app("operator", 1, "100m", "tolerations: [{key: "+agent+", operator: Exists}]")
	for name, deploy := range map[string]func(world){
		"bought for it": func(w world) { w.kubectl(operator, app("web", 1, "500m")) },
		"bought for another": func(w world) {
			w.kubectl(app("web", 1, "500m"))
			w.Advance(30 * time.Second)
			w.kubectl(operator)
		},
		"without the right to bind": func(w world) {
			want(w.T, "the error", w.Cluster.Put(kube.ClusterRole(kube.WithoutBinding)), nil)
			w.kubectl(operator, app("web", 1, "500m"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(twoCPUs, ".startupTaints: [{key: "+agent+", effect: NoSchedule}]"))
				deploy(w)
				w.Advance(boot)
				want(t, "the number of ready operators", w.readyPods("operator"), 1)
				want(t, "the Node of the pod that must wait", w.podsOf("web")[0].Spec.NodeName, "")
				w.untaint(w.Cluster.Nodes()[0], agent)
				w.Advance(time.Minute)
				w.wantAtRest()
				w.wantMachines(1, 1)
			})
		})
	}
}

func TestATaintThatGoesByItselfCostsNoSecondMachine(t *testing.T) {
	for key, lasts := range map[string]time.Duration{"readiness.k8s.io/network": 10 * time.Minute, "example.com/unlisted": time.Minute} {
		t.Run(key, func(t *testing.T) {
			podScenario(t, func(_ *testing.T, w world) {
				w.apply(pool(atOnce))
				w.kubectl(app("web", 1, "1"))
				for len(w.Cluster.Nodes()) == 0 {
					w.Advance(time.Second)
				}
				w.taint(w.Cluster.Nodes()[0], key)
				w.Advance(lasts)
				w.untaint(w.Cluster.Nodes()[0], key)
				w.Advance(time.Minute)
				w.wantAtRest()
				w.wantMachines(1, 1)
			})
		})
	}
}

func TestARefusedBindingAffectsThatPodAlone(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		const policy = "ValidatingAdmissionPolicy 'zones' with binding 'zones' denied request: not here"
		w.apply(pool())
		w.refuse("create pods/binding", policy, "")
		refuse := w.Intercept
		w.Intercept = nil
		w.on("create pods/binding", func(call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if strings.Contains(string(call.Body), "picky") {
				return refuse(t.Context(), call, serve)
			}
			return serve(), nil
		})
		w.deploy(app("web", 2, "200m"), app("picky", 1, "200m"))
		w.wantAtRest()
		want(t, "the number of bindings", w.Count("pods", "create pods/binding"), 3)
		want(t, "whether the status says that binding is denied", w.config().Cluster().BindDenied, false)
		told := slices.ContainsFunc(kubesim.List[*corev1.Event](w.Cluster.Cluster), func(e *corev1.Event) bool {
			return strings.HasPrefix(e.InvolvedObject.Name, "picky") && strings.Contains(e.Message, policy)
		})
		want(t, "whether the pod has the policy's message", told, true)
	})
}

func TestWhatANodeShowsIsStoredAndOutlivesIt(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		// Each Node has one CPU less than its class promises, as under an image that reserves it.
		w.on("list pods", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			for _, n := range w.Cluster.Nodes() {
				err := kubesim.Edit(w.Cluster.Cluster, n, func(n *corev1.Node) {
					n.Status.Allocatable["cpu"] = *resource.NewMilliQuantity(n.Status.Capacity.Cpu().MilliValue()-1000, resource.DecimalSI)
				})
				want(t, "the error", err, nil)
			}
			return serve(), nil
		})
		w.apply(pool(atOnce))
		w.kubectl(app("web", 1, "1500m"))
		w.Advance(2 * boot)
		w.wantAtRest()
		w.wantMachines(1, 2)
		previewed := w.plan(pool(atOnce, ".startupTaints: [{key: example.com/new, effect: NoSchedule}]")).Launches
		want(t, "whether a preview of a roll launches a type with more than two CPUs", len(previewed) == 1 && strings.HasSuffix(previewed[0].InstanceType, "xlarge"), true)

		w.scale("web", 0)
		w.Advance(boot)
		w.wantMachines(0, 2)
		want(t, "whether the table has it", len(w.config().Cluster().Observed.Allocatable) > 0, true)
		w.kubectl(app("other", 1, "1600m"))
		w.Advance(2 * boot)
		w.wantAtRest()
		w.wantMachines(1, 3)
	})
}

func TestAPodWithAVolumeWaitsForItsDriverToRegister(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		w.kubectl(daemon("ebs", "10m"), app("db", 1, "1", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"), `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: data}}
`)
		var initialized time.Time
		w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if nodes := w.Cluster.Nodes(); initialized.IsZero() && len(nodes) > 0 && nodes[0].Labels["karpenter.sh/initialized"] != "" {
				initialized = time.Now()
			}
			registered := len(kubesim.List[*storagev1.CSINode](w.Cluster.Cluster)) > 0
			if call.Action == "create pods/binding" && !registered {
				t.Error("the pod is bound before its attach limit is known")
			}
			if !registered && !initialized.IsZero() && time.Since(initialized) > 2*time.Second {
				driver := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: w.Cluster.Nodes()[0].Name}}
				driver.Spec.Drivers = []storagev1.CSINodeDriver{{Name: "ebs.csi.aws.com"}}
				want(t, "the error", w.Cluster.Put(driver), nil)
			}
			return serve(), nil
		}
		w.Advance(boot)
		w.wantAtRest()
		want(t, "the number of bindings", w.Count("pods", "create pods/binding"), 1)
	})
}

func TestAPoolWhoseNodesBringNoLocalVolumeGetsOneMachineAndAReason(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(neverMoved))
		w.kubectl(app("db", 1, "1", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"), `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: local}}
`)
		w.Advance(time.Hour)
		w.wantMachines(1, 1)
		w.wantPending("NodeUnsuitable", "PersistentVolume")
	})
}
