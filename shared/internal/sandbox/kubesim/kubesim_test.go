package kubesim_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// world has a static pool, and pods off, so that only the simulation acts on the cluster.
type world struct {
	*testenv.World
	cluster *kubesim.EKS
}

const staticPool = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: %s@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  kubelet: {maxPods: 20, systemReserved: {cpu: 130m}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  replicas: 3
  template:
    metadata: {labels: {team: web}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]
      taints: [{key: soft, value: "yes", effect: PreferNoSchedule}]
`

func run(t *testing.T, alias string, test func(*world)) {
	testenv.Run(t, func(env *testenv.World) {
		w := &world{env, kubesim.Attach(env.Cloud)}
		w.Send(deployment.NodeClassQueue, fmt.Sprintf(staticPool, alias))
		w.Settle()
		if n := len(w.cluster.Nodes()); n != 3 {
			w.T.Fatalf("%d Nodes joined", n)
		}
		test(w)
	})
}

func (w *world) check(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// apply adds a workload named app. The last two arguments are more fields of its spec and of its pods' spec.
func (w *world) apply(kind, cpu, spec, podSpec string) {
	w.T.Helper()
	w.check(w.cluster.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: app}, spec: {template: {metadata: {labels: {app: %[1]s}},
  spec: {containers: [{name: c, resources: {requests: {cpu: %s}}}], %s}}, %s}}`, kind, cpu, podSpec, spec)))
	w.Settle()
}

func (w *world) expectPods(ready, others int) {
	w.T.Helper()
	pods := w.cluster.Pods()
	if n := len(slices.DeleteFunc(slices.Clone(pods), kubesim.IsReady)); n != others || len(pods)-n != ready {
		w.T.Fatalf("%d pods are ready and %d are not, want %d and %d", len(pods)-n, n, ready, others)
	}
}

func instanceOf(node *corev1.Node) string {
	return node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
}

func TestEachFamilyRegistersWhatItsBootDataSays(t *testing.T) {
	for _, alias := range []string{"al2023", "bottlerocket"} {
		run(t, alias, func(w *world) {
			node := w.cluster.Nodes()[0]
			machine, _ := w.Cloud.EC2.Instance(instanceOf(node))
			got := []any{node.Labels["team"], node.Labels[corev1.LabelTopologyZone], node.Status.Allocatable.Cpu().String(), node.Status.Allocatable.Pods().String(), node.Spec.Taints}
			want := []any{"web", machine.Zone, "1800m", "20", []corev1.Taint{{Key: "soft", Value: "yes", Effect: corev1.TaintEffectPreferNoSchedule}}}
			if diff := cmp.Diff(want, got); diff != "" {
				w.T.Errorf("%s:\n%s", alias, diff)
			}
		})
	}
}

func TestPodsAreScheduledWhileTheyFit(t *testing.T) {
	run(t, "al2023", func(w *world) {
		w.apply("DaemonSet", "100m", "", "")
		w.apply("Deployment", "600m", "replicas: 7", "")
		w.expectPods(3+6, 1)
		w.check(w.cluster.Scale("app", 2))
		w.Settle()
		w.expectPods(3+2, 0)
	})
}

func TestTheSchedulerKeepsPodsApart(t *testing.T) {
	const selector = "labelSelector: {matchLabels: {app: Deployment}}, topologyKey: kubernetes.io/hostname"
	for podSpec, want := range map[string]int{
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{" + selector + "}]}}":          3,
		"affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{" + selector + "}]}}":              4,
		"topologySpreadConstraints: [{maxSkew: 2, minDomains: 4, whenUnsatisfiable: DoNotSchedule, " + selector + "}]": 6,
		"nodeSelector: {team: other}": 0,
	} {
		run(t, "al2023", func(w *world) {
			w.T.Log(podSpec)
			w.apply("Deployment", "400m", "replicas: 8", podSpec)
			w.expectPods(want, 8-want)
		})
	}
}

func TestAScaleDownTakesTheCheapestPodsAndThenTheCrowdedOnes(t *testing.T) {
	run(t, "al2023", func(w *world) {
		perNode := func() []int {
			counts := map[string]int{}
			for _, pod := range w.cluster.Pods() {
				counts[pod.Spec.NodeName]++
			}
			return slices.Sorted(maps.Values(counts))
		}
		w.apply("Deployment", "100m", "replicas: 5", "")
		cheap := w.cluster.Pods()[2]
		w.check(kubesim.Edit(w.cluster.Cluster, cheap, func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} }))
		w.apply("Deployment", "100m", "replicas: 4", "")
		if kubesim.Get[*corev1.Pod](w.cluster.Cluster, cheap.Namespace, cheap.Name) != nil {
			w.T.Error("the pod with the lowest deletion cost stays")
		}
		w.apply("Deployment", "100m", "replicas: 5", "")
		w.apply("Deployment", "100m", "replicas: 4", "")
		w.apply("Deployment", "100m", "replicas: 3", "")
		if diff := cmp.Diff([]int{1, 1, 1}, perNode()); diff != "" {
			w.T.Error(diff)
		}
	})
}

func TestARolloutReplacesEveryPod(t *testing.T) {
	run(t, "al2023", func(w *world) {
		w.apply("Deployment", "100m", "replicas: 8", "")
		w.apply("Deployment", "200m", "replicas: 8", "")
		w.expectPods(8, 0)
		for _, pod := range w.cluster.Pods() {
			if cpu := pod.Spec.Containers[0].Resources.Requests.Cpu(); cpu.MilliValue() != 200 {
				w.T.Errorf("%s asks for %v", pod.Name, cpu)
			}
		}
	})
}

func TestKubeletRefusesWhatWasBoundWithoutACheck(t *testing.T) {
	run(t, "al2023", func(w *world) {
		node := w.cluster.Nodes()[0].Name
		const port = "containers: [{name: c, ports: [{containerPort: 80, hostPort: 80}]}]"
		specs := map[string]string{
			"a-runs": port, "b-port": port, "c-large": "containers: [{name: c, resources: {limits: {cpu: 2}}}]", "d-selects": "nodeSelector: {team: other}",
			"e-ends": "restartPolicy: Never, containers: [{name: c, command: [sleep, '2']}]",
		}
		for _, name := range slices.Sorted(maps.Keys(specs)) {
			w.check(w.cluster.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, %s}}", name, node, specs[name])))
		}
		w.Settle()
		want := []kubelet.Refusal{{Pod: "b-port", Node: node, Reason: "NodePorts"}, {Pod: "c-large", Node: node, Reason: "OutOfcpu"}, {Pod: "d-selects", Node: node, Reason: "NodeAffinity"}}
		if diff := cmp.Diff(want, w.cluster.Kubelets.Refusals()); diff != "" {
			w.T.Error(diff)
		}
		w.expectPods(1, 4)
		if phase := kubesim.Get[*corev1.Pod](w.cluster.Cluster, metav1.NamespaceDefault, "e-ends").Status.Phase; phase != corev1.PodSucceeded {
			w.T.Errorf("the pod that sleeps is %s", phase)
		}
	})
}

func TestPodsHeedTheirProbesAndPreStopHooks(t *testing.T) {
	const never = time.Hour
	for container, want := range map[string]struct{ ready, gone time.Duration }{
		"image: app": {time.Second, time.Second},
		"readinessProbe: {initialDelaySeconds: 20, httpGet: {port: 80}}, startupProbe: {initialDelaySeconds: 5, tcpSocket: {port: 80}}": {21 * time.Second, time.Second},
		"image: 'k8s/pause:3.10', readinessProbe: {initialDelaySeconds: 9, httpGet: {port: 80}}":                                        {10 * time.Second, time.Second},
		"image: 'k8s/pause:3.10', readinessProbe: {httpGet: {port: 80}}":                                                                {never, time.Second},
		"readinessProbe: {exec: {command: [/bin/false]}}":                                                                               {never, time.Second},
		"startupProbe: {exec: {command: [sh, -c, 'exit 1']}}":                                                                           {never, time.Second},
		"lifecycle: {preStop: {sleep: {seconds: 15}}}":                                                                                  {time.Second, 16 * time.Second},
		"lifecycle: {preStop: {exec: {command: [/bin/sh, -c, 'sleep 300']}}}":                                                           {time.Second, 30 * time.Second},
	} {
		run(t, "al2023", func(w *world) {
			pod := func() *corev1.Pod { return kubesim.Get[*corev1.Pod](w.cluster.Cluster, metav1.NamespaceDefault, "p") }
			timeUntil := func(holds func() bool) time.Duration {
				for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(time.Second) {
					if w.cluster.Tick(); holds() {
						return time.Since(began)
					}
				}
				return never
			}
			w.check(w.cluster.Apply("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, " + container + "}]}}"))
			ready := timeUntil(func() bool { return kubesim.IsReady(pod()) })
			phase := pod().Status.Phase
			w.cluster.Delete(pod())
			if gone := timeUntil(func() bool { return pod() == nil }); ready != want.ready || gone != want.gone || phase != corev1.PodRunning {
				w.T.Errorf("%s: %s and ready after %s, and gone after %s, want %s and %s", container, phase, ready, gone, want.ready, want.gone)
			}
		})
	}
}

func TestPodsLeaveANodeWhoseKubeletOrMachineHasGone(t *testing.T) {
	run(t, "al2023", func(w *world) {
		w.apply("Deployment", "100m", "replicas: 3", "")
		nodes := w.cluster.Nodes()
		w.cluster.Kubelets.Crash(instanceOf(nodes[0]))
		w.Advance(time.Minute)
		w.expectPods(2, 1)
		w.Advance(5 * time.Minute)
		w.expectPods(3, 1) // only a kubelet finishes a deletion
		w.Cloud.EC2.Terminate(instanceOf(nodes[0]))
		w.Advance(2 * time.Minute)
		w.expectPods(3, 0)
		if slices.ContainsFunc(w.cluster.Nodes(), func(n *corev1.Node) bool { return n.UID == nodes[0].UID }) {
			w.T.Error("the Node outlived its machine")
		}
	})
}

func TestARunReplaysExactly(t *testing.T) {
	var runs [2][]*corev1.Pod
	for i := range runs {
		run(t, "al2023", func(w *world) {
			w.apply("DaemonSet", "100m", "", "")
			w.apply("Deployment", "100m", "replicas: 20", "")
			w.apply("Deployment", "200m", "replicas: 15", "")
			runs[i] = w.cluster.Pods()
		})
	}
	if diff := cmp.Diff(runs[0], runs[1]); diff != "" {
		t.Error(diff)
	}
}
