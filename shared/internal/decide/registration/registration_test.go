package registration_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/registration"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// node returns a Ready Node with NoSchedule taints.
func node(taints ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{corev1.LabelOSStable: "windows"}}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, key := range taints {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return n
}

func claim(owner state.OwnerKind) *state.NodeClaim {
	return &state.NodeClaim{ClaimTemplate: state.ClaimTemplate{
		Owner: owner, Labels: map[string]string{"karpenter.sh/nodepool": "default", corev1.LabelOSStable: "linux"},
		Spec: api.NodeClaimSpec{Taints: []api.Taint{{Key: "team", Effect: "NoSchedule"}}, StartupTaints: []api.Taint{{Key: "cni", Effect: "NoSchedule"}}},
	}}
}

func taintsOf(n *corev1.Node) string {
	var keys []string
	for _, t := range n.Spec.Taints {
		keys = append(keys, t.Key)
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func TestWhatRegisteringAdds(t *testing.T) {
	for name, c := range map[string]struct {
		owner  state.OwnerKind
		node   *corev1.Node
		taints string
	}{
		"our boot data has it all":            {state.OwnedByPods, node("team", api.TaintUnbound), "fleetwright/unbound team"},
		"other boot data may have none":       {state.OwnedByPods, node(), "fleetwright/unbound team"},
		"or Karpenter's one":                  {state.OwnedByStaticPool, node("karpenter.sh/unregistered"), "cni team"},
		"which a standby must not just lose":  {state.OwnedByStandby, node("karpenter.sh/unregistered"), "cni fleetwright/unbound team"},
		"a Node that is at work gets no more": {state.OwnedByRequest, node(), ""},
	} {
		t.Run(name, func(t *testing.T) {
			registration.Register(c.node, claim(c.owner), "prod")
			if got := taintsOf(c.node); got != c.taints {
				t.Errorf("the taints are %q, want %q", got, c.taints)
			}
			labels := c.node.Labels
			if labels["karpenter.sh/nodepool"] != "default" || labels[corev1.LabelOSStable] != "windows" || labels[api.LabelDeployment] != "prod" {
				t.Errorf("the labels are %v", labels)
			}
			c.node.Spec.Taints = nil
			registration.Register(c.node, claim(c.owner), "prod")
			if len(c.node.Spec.Taints) > 0 || !slices.Equal(c.node.Finalizers, []string{registration.Finalizer}) {
				t.Errorf("after a second time it has %v and %v", c.node.Spec.Taints, c.node.Finalizers)
			}
		})
	}
}

func TestWhyANodeIsNotInitialized(t *testing.T) {
	notReady, withGPU := node(), node()
	notReady.Status.Conditions = nil
	withGPU.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	gpu := []string{"nvidia.com/gpu"}
	for name, c := range map[string]struct {
		node   *corev1.Node
		wanted []string
		why    string
	}{
		"lasting taints do not count": {node: node("team", api.TaintUnbound)},
		"it is not Ready":             {node: notReady, why: "not Ready"},
		"Kubernetes is not done":      {node: node("node.cloudprovider.kubernetes.io/uninitialized"), why: "uninitialized"},
		"a startup taint is left":     {node: node("cni"), why: "startup taint cni"},
		"a device is missing":         {node: node(), wanted: gpu, why: "no nvidia.com/gpu"},
		"huge pages are missing":      {node: withGPU, wanted: []string{"hugepages-2Mi", "nvidia.com/gpu"}, why: "no hugepages-2Mi: check that its boot data"},
		"the device is there":         {node: withGPU, wanted: gpu},
	} {
		if why := registration.WhyNotInitialized(c.node, claim(state.OwnedByPods), c.wanted); !strings.Contains(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("%s: %q, want %q", name, why, c.why)
		}
	}
}

func TestOnlyOurOwnCordonIsLifted(t *testing.T) {
	for _, theirs := range []bool{false, true} {
		n := node(api.TaintUnbound)
		n.Spec.Unschedulable = theirs
		registration.AdmitDaemonSets(n)
		if planned := registration.ForPlanning(n); !n.Spec.Unschedulable || !registration.IsClosed(planned) || planned.Spec.Unschedulable != theirs {
			t.Errorf("with their cordon %t, it is %+v and is planned as %+v", theirs, n.Spec, planned.Spec)
		}
		registration.Open(n)
		if registration.IsClosed(n) || n.Spec.Unschedulable != theirs {
			t.Errorf("with their cordon %t, it opens as %+v", theirs, n.Spec)
		}
	}
}

func TestWhenANodeStaysClosed(t *testing.T) {
	spread := func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule}}
	}
	plain := func(*corev1.Pod) {}
	otherScheduler := func(p *corev1.Pod) { p.Spec.SchedulerName = "volcano" }
	for name, c := range map[string]struct {
		pod     func(*corev1.Pod)
		on      string
		planned int
		others  registration.Arrivals
		want    bool
	}{
		"it has its share":                         {plain, "n", 1, registration.MoreToCome, false},
		"its pod may need another machine first":   {plain, "", 1, registration.MoreToCome, true},
		"nothing more will come to help its pod":   {plain, "", 1, registration.AllHere, false},
		"only a scheduler can place its pod":       {otherScheduler, "", 1, registration.MoreToCome, false},
		"its pod is still to be evicted":           {plain, "old", 1, registration.AllHere, true},
		"another machine's pod would fit anywhere": {plain, "", 0, registration.MoreToCome, false},
		"another machine's pod is to be spread":    {spread, "", 0, registration.MoreToCome, true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeName: c.on}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		c.pod(pod)
		cluster := scheduling.NewCluster()
		cluster.Set(node())
		cluster.Set(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}})
		cluster.Set(pod)
		plannedPods := map[string]int{}
		if c.planned > 0 {
			plannedPods[cluster.Pod("", "web").Shape] = c.planned
		}
		expected := registration.Expect(cluster, []*scheduling.Node{cluster.Node("old")})
		if got := expected.StaysUnschedulable(cluster.Node("n"), plannedPods, c.others); got != c.want {
			t.Errorf("%s: it stays closed: %t", name, got)
		}
	}
}
