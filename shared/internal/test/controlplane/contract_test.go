package controlplane_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
)

// The same calls go to the real API server and to the simulated one, which keeps the simulation honest.

func TestKubeAPIServerKeepsTheContract(t *testing.T) {
	checkContract(t, controlplane.Test(t, controlplane.ServerOnly).Client)
}

func TestTheSimulatedServerKeepsTheContract(t *testing.T) { checkContract(t, kubesim.New().Client()) }

func checkContract(t *testing.T, client *kube.Client) {
	c := contract{t, client}
	c.nodes()
	c.pods()
	c.events()
}

type contract struct {
	*testing.T
	*kube.Client
}

func (c contract) create(manifest string, args ...any) error {
	return controlplane.Create(c.Context(), c.Client, fmt.Sprintf(manifest, args...))
}

func (c contract) patch(path, patch string) error {
	return controlplane.Patch(c.Context(), c.Client, path, patch)
}

// expect compares a call's answer with a status code, and 200 with any success.
func (c contract) expect(what string, want int32, err error) {
	c.Helper()
	got := int32(200)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		got = refusal.ErrStatus.Code
	} else {
		must(c.T, err)
	}
	if got != want {
		c.Errorf("%s: got %d, want %d: %v", what, got, want, err)
	}
}

// watch returns a function that compares the events from now on with those wanted, and the versions with their order.
func (c contract) watch(r kube.Resource, selector kube.Selector) func(want ...string) {
	version, err := c.Version(c.Context(), r)
	must(c.T, err)
	events, err := c.Watch(c.Context(), r, selector, version)
	must(c.T, err)
	return func(want ...string) {
		c.Helper()
		defer events.Stop()
		var got []string
		for len(got) < len(want) {
			event := <-events.ResultChan()
			if event.Type == watch.Bookmark {
				continue
			}
			o := event.Object.(metav1.Object)
			if next := o.GetResourceVersion(); next == version || kube.Later(version, next) != next {
				c.Errorf("version %s came after %s", next, version)
			}
			got, version = append(got, fmt.Sprint(event.Type, " ", o.GetName())), o.GetResourceVersion()
		}
		if diff := cmp.Diff(want, got); diff != "" {
			c.Error(diff)
		}
	}
}

func (c contract) nodes() {
	const manifest = "{apiVersion: v1, kind: Node, metadata: {name: a, finalizers: [example.com/hold]}}"
	expectEvents, path := c.watch(kube.Nodes, ""), kube.NodePath("a")
	c.expect("a new Node", 200, c.create(manifest))
	c.expect("the same again", 409, c.create(manifest))
	node, err := c.Node(c.Context(), "a")
	must(c.T, err)
	c.expect("a label", 200, c.patch(path, "{metadata: {labels: {a: b}}}"))
	c.expect("a patch that changes nothing", 200, c.patch(path, "{metadata: {labels: {a: b}}}"))
	c.expect("a status, patched in the wrong place", 200, c.patch(path, "{status: {nodeInfo: {bootID: x}}}"))
	c.expect("a stale patch", 409, c.patch(path, fmt.Sprintf("{metadata: {resourceVersion: '%s', labels: {a: c}}}", node.ResourceVersion)))
	c.expect("a bad label", 422, c.patch(path, "{metadata: {labels: {a: 'b c'}}}"))
	c.expect("a taint twice", 422, c.patch(path, "{spec: {taints: [{key: k, effect: NoSchedule}, {key: k, value: v, effect: NoSchedule}]}}"))
	c.expect("a deletion", 200, c.DeleteNode(c.Context(), node))
	c.expect("a late finalizer", 422, c.patch(path, "{metadata: {finalizers: [example.com/hold, example.com/late]}}"))
	c.expect("the last finalizer's removal", 200, c.patch(path, "{metadata: {finalizers: null}}"))
	c.expect("a patch of what has gone", 404, c.patch(path, "{metadata: {labels: {a: d}}}"))
	expectEvents("ADDED a", "MODIFIED a", "MODIFIED a", "DELETED a")
}

func (c contract) pods() {
	expectEvents := c.watch(kube.Pods, kube.Unbound)
	const manifest = "{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: web}}, spec: {containers: [{name: c, image: none}], %s}}"
	must(c.T, errors.Join(c.create(manifest, "gated", "schedulingGates: [{name: wait}]"), c.create(manifest, "p", ""), c.create(manifest, "q", "")))
	pods, err := controlplane.List[*corev1.Pod](c.Context(), c.Client, kube.Pods)
	must(c.T, err)
	gated, p, q := pods[0], pods[1], pods[2]
	earlier := p.DeepCopy()
	earlier.UID = gated.UID
	c.expect("binding a gated pod", 409, c.Bind(c.Context(), gated, "absent"))
	c.expect("binding an earlier pod of that name", 409, c.Bind(c.Context(), earlier, "absent"))
	for _, pod := range []*corev1.Pod{p, q} {
		c.expect("binding to an absent Node", 200, c.Bind(c.Context(), pod, "absent"))
		must(c.T, c.patch(kube.PodPath(pod)+"/status", "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}"))
	}
	c.expect("binding twice", 409, c.Bind(c.Context(), p, "other"))

	// The real server is given the status that its controller would write.
	const budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}"
	must(c.T, c.create(budget, "one"))
	must(c.T, c.patch("/apis/policy/v1/namespaces/default/poddisruptionbudgets/one/status",
		"{status: {observedGeneration: 1, expectedPods: 3, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1}}"))
	c.expect("an eviction within the budget", 200, c.Evict(c.Context(), p))
	c.expect("the same again", 200, c.Evict(c.Context(), p))
	c.expect("an eviction past the budget", 429, c.Evict(c.Context(), q))
	must(c.T, c.create(budget, "two"))
	c.expect("an eviction under two budgets", 500, c.Evict(c.Context(), q))
	c.expect("the eviction of a pending pod", 200, c.Evict(c.Context(), gated))
	c.expect("a deletion with longer grace", 200, c.DeletePod(c.Context(), p, 60))
	must(c.T, errors.Join(c.DeletePod(c.Context(), q, 60), c.DeletePod(c.Context(), q, 50)))

	left, err := c.PodsOn(c.Context(), "absent")
	must(c.T, err)
	if len(left) != 2 || *left[0].DeletionGracePeriodSeconds != 30 || *left[1].DeletionGracePeriodSeconds != 50 {
		c.Errorf("want p with 30 s of grace and q with 50, got %v", left)
	}
	expectEvents("ADDED gated", "ADDED p", "ADDED q", "DELETED p", "DELETED q")
	_, err = c.List(c.Context(), kube.Pods, "spec.priority=1", nil)
	c.expect("an unknown field selector", 400, err)
}

func (c contract) events() {
	const manifest = "{apiVersion: v1, kind: Event, metadata: {name: e, namespace: %s}, involvedObject: {kind: Node, name: a}}"
	c.expect("a Node's event in another namespace", 422, c.create(manifest, "kube-system"))
	c.expect("an event in no namespace that exists", 404, c.create(manifest, "absent"))
	c.expect("a Node's event", 200, c.create(manifest, "default"))
}
