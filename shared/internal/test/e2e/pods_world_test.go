package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// podScenario is scenario with pods on, and class "default" applied.
func podScenario(t *testing.T, test func(*testing.T, world)) {
	t.Helper()
	scenario(t, func(t *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) {
			s.Boot, s.Network, s.PodStart, s.PodStop = time.Minute, 10*time.Second, 2*time.Second, 3*time.Second
		})
		w.apply(class())
		test(t, w)
	}, testenv.WithPods(), testenv.Repeatable())
}

const (
	// boot is time enough for a machine to launch, join and start its pods.
	boot = 3 * time.Minute
	// atOnce lets a pool's machines be moved without delay, any number at a time.
	atOnce = "disruption: {consolidateAfter: 0s, budgets: [{nodes: 100%}]}"
	// neverMoved keeps consolidation out of a test.
	neverMoved = "disruption: {consolidateAfter: Never}"
)

// app returns a Deployment whose pods each request some CPU. Extra lines go in the pod's spec.
func app(name string, replicas int, cpu string, spec ...string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: %[3]q, memory: 512Mi}}}]
      %[4]s
---
`, name, replicas, cpu, strings.Join(spec, "\n      "))
}

func daemon(name, cpu string, spec ...string) string {
	return strings.NewReplacer("Deployment", "DaemonSet", "  replicas: 0\n", "").Replace(app(name, 0, cpu, spec...))
}

func protected(app string) string {
	return strings.Replace(app, "metadata: {labels:", `metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}, labels:`, 1)
}

// webBudget returns a PodDisruptionBudget for the app "web".
func webBudget(maxUnavailable int) string {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: %d, selector: {matchLabels: {app: web}}}}\n---\n",
		maxUnavailable)
}

// deploy puts objects in the cluster, and gives machines time to boot for them.
func (w world) deploy(manifests ...string) {
	w.T.Helper()
	w.kubectl(manifests...)
	w.Advance(boot)
}

func (w world) kubectl(manifests ...string) {
	w.T.Helper()
	if err := w.Cluster.Apply(strings.Join(manifests, "")); err != nil {
		w.T.Fatal(err)
	}
}

func (w world) scale(name string, replicas int) {
	w.T.Helper()
	if err := w.Cluster.Scale(name, replicas); err != nil {
		w.T.Fatal(err)
	}
}

func (w world) podsOf(name string) []*corev1.Pod {
	return slices.DeleteFunc(w.Cluster.Pods(), func(p *corev1.Pod) bool { return p.Labels["app"] != name })
}

func (w world) readyPods(name string) int {
	return len(slices.DeleteFunc(w.podsOf(name), func(p *corev1.Pod) bool { return !kubesim.IsReady(p) || p.DeletionTimestamp != nil }))
}

// wantAtRest checks that every pod runs, and that each live machine has an open Node and nothing else has one.
func (w world) wantAtRest() {
	w.T.Helper()
	for _, p := range w.Cluster.Pods() {
		if !kubesim.IsReady(p) {
			w.T.Fatalf("pod %s is %s on %q; the report is %+v", p.Name, p.Status.Phase, p.Spec.NodeName, w.podReport())
		}
	}
	for _, n := range w.Cluster.Nodes() {
		if len(n.Spec.Taints) > 0 || n.Spec.Unschedulable {
			w.T.Fatalf("Node %s is still tainted: %+v", n.Name, n.Spec)
		}
	}
	want(w.T, "the number of Nodes", len(w.Cluster.Nodes()), len(w.live()))
	want(w.T, "the number of pods that kubelets refused", len(w.Cluster.Kubelets.Refusals()), 0)
	want(w.T, "the cluster's problem", w.config().Cluster().Problem, state.Reason{})
}

func (w world) podReport() []state.PodGroup {
	var report state.PodReport
	if err := w.store.Fill(w.T.Context(), &report); err != nil {
		w.T.Fatal(err)
	}
	return report.Groups
}

func (w world) wantPending(reason string, inMessage ...string) {
	w.T.Helper()
	report := w.podReport()
	if len(report) != 1 || report[0].Reason != reason {
		w.T.Fatalf("the report is %+v, want one group with %s", report, reason)
	}
	wantText(w.T, report[0].Message, inMessage...)
}

func (w world) hourlyPrice() (total api.Price) {
	for _, c := range w.claims() {
		total += c.Status.HourlyPrice
	}
	return total
}

// during lets time pass, and checks something every second.
func (w world) during(d time.Duration, check func()) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		w.RunUntil(time.Now().Add(time.Second)) // settling could take a whole drain
		check()
	}
	w.Settle()
}
