package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/command/takeover"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/incumbent"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

const classRef = ".nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}"

// clusterPool is pool for kubectl. Its machines are never consolidated, unless a line says otherwise.
func clusterPool(spec ...string) string {
	return pool(overlay(spec, classRef, neverMoved)...) + "---\n"
}

// clusterScenario has pods on, and the CRDs and class "default" in the cluster.
func clusterScenario(t *testing.T, test func(*testing.T, world)) {
	t.Helper()
	scenario(t, func(t *testing.T, w world) {
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.Boot, s.PodStop = 30*time.Second, 3*time.Second })
		w.installCRDs()
		w.kubectl(class())
		test(t, w)
	}, testenv.WithPods())
}

func (w world) check(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

func (w world) installCRDs() {
	for _, crd := range karpenter.CRDs() {
		w.kubectl(string(must(json.Marshal(crd))))
	}
}

func (w world) karpenter() incumbent.Karpenter {
	return incumbent.Karpenter{EC2: w.Cloud.EC2, Client: w.Cluster.Client()}
}

// underKarpenter gives pool "default" machines of Karpenter's with a pod of "web" on each, and returns their NodeClaims' names.
func (w world) underKarpenter(machines int, spec ...string) (names []string) {
	w.T.Helper()
	w.kubectl(clusterPool(spec...), app("web", machines, "1500m"))
	for range machines {
		name, _, err := w.karpenter().Launch(w.T.Context(), "default")
		w.check(err)
		names = append(names, name)
	}
	w.Advance(time.Minute)
	w.check(w.karpenter().Register(w.T.Context()))
	w.Advance(time.Minute)
	want(w.T, "the ready pods", w.readyPods("web"), machines)
	want(w.T, "whether Karpenter leads", w.karpenterLeads(), true)
	return names
}

func (w world) karpenterLeads() bool { return must(w.karpenter().Lead(w.T.Context())) }

// command runs what a command would, while time passes.
func (w world) command(run func(context.Context, *takeover.Client) error) error {
	ctx, cancel := context.WithTimeout(w.T.Context(), 10*time.Minute)
	defer cancel()
	c := &takeover.Client{Deployment: w.Deployment, Store: w.store, Queues: queue.New(w.Cloud.Config("test", nil), w.Deployment), Cluster: w.Cluster.Client()}
	done := make(chan error, 1)
	go func() { done <- run(ctx, c) }()
	for len(done) == 0 {
		w.RunUntil(time.Now().Add(time.Second))
	}
	w.Settle()
	return <-done
}

func (w world) tryTakeover() error {
	return w.command(func(ctx context.Context, c *takeover.Client) error {
		s, err := c.Survey(ctx)
		if err != nil {
			return err
		} else if len(s.Refusals) > 0 {
			return fmt.Errorf("refused: %s", strings.Join(s.Refusals, "\n"))
		}
		t, err := c.TakeOver(ctx, s, func(string) {})
		if err != nil && t != nil {
			return fmt.Errorf("%w: %s", err, t.Cause)
		}
		return err
	})
}

func (w world) takeOver() {
	w.T.Helper()
	w.check(w.tryTakeover())
}

func (w world) handBack() {
	w.T.Helper()
	t := w.config().Takeover()
	w.check(w.command(func(ctx context.Context, c *takeover.Client) error { return c.HandBack(ctx, t, func(string) {}) }))
}

func (w world) object(r karpenter.Resource, name string) *karpenter.Object {
	return must(kube.Get[karpenter.Object](w.T.Context(), w.Cluster.Client(), r.PathOf(name)))
}

func (w world) nodeClaims() []*karpenter.NodeClaim {
	return must(w.Cluster.Client().NodeClaims(w.T.Context()))
}

func (w world) patch(path, patch string) {
	w.T.Helper()
	w.check(controlplane.Patch(w.T.Context(), w.Cluster.Client(), path, patch))
}

func (w world) kubectlDelete(paths ...string) {
	w.T.Helper()
	for _, path := range paths {
		w.check(w.Cluster.Client().Delete(w.T.Context(), path, must(kube.Get[metav1.PartialObjectMetadata](w.T.Context(), w.Cluster.Client(), path)).UID))
	}
}

// population is equal for two moments between which no machine or pod has come or gone.
func (w world) population() string {
	var text strings.Builder
	for _, i := range w.Cloud.EC2.Instances() {
		fmt.Fprintln(&text, i.ID, i.Live())
	}
	for _, p := range w.Cluster.Pods() {
		fmt.Fprintln(&text, p.Name, p.DeletionTimestamp)
	}
	return text.String()
}

// wantServing checks that the machines are ours, and that Karpenter could have them back at any moment.
func (w world) wantServing(machines int) {
	w.T.Helper()
	want(w.T, "the phase", w.config().Takeover().Phase, state.Serving)
	want(w.T, "the problem", w.config().Takeover().Problem, "")
	want(w.T, "whether Karpenter leads", w.karpenterLeads(), false)
	want(w.T, "the number of claims", len(w.claims()), machines)
	want(w.T, "the number of our machines", len(w.live()), machines)
	w.check(w.karpenter().WouldKeepAll(w.T.Context()))
}

// wantHandedBack checks that Karpenter has everything, and that nothing of ours is left on it.
func (w world) wantHandedBack() {
	w.T.Helper()
	want(w.T, "the phase", w.config().Takeover().Phase, state.NotTakenOver)
	want(w.T, "whether Karpenter leads", w.karpenterLeads(), true)
	want(w.T, "the number of our machines", len(w.live()), 0)
	want(w.T, "the number of pools and classes", len(w.config().AllPools())+len(w.config().AllClasses()), 0)
	for _, n := range w.Cluster.Nodes() {
		want(w.T, "the deployment of "+n.Name, n.Labels[api.LabelDeployment], "")
	}
	w.check(w.karpenter().WouldKeepAll(w.T.Context()))
}

func (w world) hasEvent(kind, reason string) bool {
	return slices.ContainsFunc(w.Cluster.Events(), func(e *corev1.Event) bool { return e.InvolvedObject.Kind == kind && e.Reason == reason })
}
