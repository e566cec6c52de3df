package scheduling_test

import (
	"encoding/json"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// restarted returns a world with no Nodes, whose worker knows only what the last one stored.
func restarted(t *testing.T, before *podsim.World) *podsim.World {
	var stored state.Observations
	text, err := json.Marshal(before.Cluster.Observations())
	if err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatal(err)
	}
	w := newWorld(t)
	w.Cluster.SetObservations(stored)
	return w
}

func TestADaemonSetsRealSizeOutlivesItsPods(t *testing.T) {
	template := podsim.Spec("cpu: 10m", "")
	w := newWorld(t)
	w.AddDaemonSet("agent", template)
	w.Cluster.Set(unschedulable("agent-1", func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent"}} }))
	w.Cluster.Observe(w.Txn)

	w = restarted(t, w)
	w.AddDaemonSet("agent", template)
	w.Cluster.Observe(w.Txn)
	w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
	wantPlan(t, w.Schedule(), "m1.medium")

	w.AddDaemonSet("agent", podsim.Spec("cpu: 20m", ""))
	wantPlan(t, w.Schedule(), "m1.small")
}

func TestThePodsOfAnOlderTemplateSayNothingOfTheNext(t *testing.T) {
	w := newWorld(t)
	w.Cluster.Set(unschedulable("agent-1", func(p *corev1.Pod) {
		p.OwnerReferences, p.Labels, p.Spec = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent"}}, map[string]string{"pod-template-generation": "1"}, podsim.Spec("", "")
	}))
	agent := &appsv1.DaemonSet{ObjectMeta: named("agent")}
	agent.Annotations, agent.Spec.Template.Spec = map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}, podsim.Spec("cpu: 1", "")
	w.Cluster.Set(agent)
	w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
	wantPlan(t, w.Schedule(), "m1.medium")
}

func TestANodesTrueAllocatableOutlivesIt(t *testing.T) {
	for name, row := range map[string]struct{ seen, allocatable, cpu, want string }{
		"its own type":            {"m1.small", "1", "1500m", "m1.medium"},
		"a pod that still fits":   {"m1.small", "1", "1", "m1.small"},
		"a larger type":           {"m1.small", "1", "3500m", "m1.large"},
		"a smaller one, in scale": {"m1.large", "8", "900m", "m1.small"},
		"more than was promised":  {"m1.small", "2", "1990m", "m1.medium"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			m := w.AddNode("default", row.seen, "a")
			w.EditNode(m, func(n *corev1.Node) { n.Status.Allocatable["cpu"] = resource.MustParse(row.allocatable) })
			w.Cluster.ObserveNode(m.NodeClaim, w.Cluster.NodeOf(m.ID))

			w = restarted(t, w)
			w.Deploy("web", 1, podsim.Spec("cpu: "+row.cpu, ""))
			wantPlan(t, w.Schedule(), row.want)
			w.LaunchPlanned()
			if got := w.Machines[0].Type(); got != row.want {
				t.Errorf("a %s is launched", got)
			}
		})
	}
}

func TestANodeThatIsAsPromisedStoresNothing(t *testing.T) {
	w := newWorld(t)
	w.AddDaemonSet("agent", podsim.Spec("cpu: 10m", "nodeSelector: {karpenter.sh/nodepool: default}"))
	m := w.AddNode("default", "m1.small", "a")
	before := w.Cluster.Generation()
	w.Cluster.ObserveNode(m.NodeClaim, w.Cluster.NodeOf(m.ID))
	w.Cluster.Observe(w.Txn)
	if w.Cluster.Generation() != before {
		t.Errorf("it stores %+v", w.Cluster.Observations())
	}
}

func TestALabelThatAnAgentAddsIsExpectedOfThePoolsNextNode(t *testing.T) {
	for name, row := range map[string]struct {
		labelled   string
		unlabelled []string
		want       string
	}{
		"on every Node":             {"m1.small", nil, "m1.medium"},
		"on one of two":             {"m1.small", []string{"m1.small"}, "m1.small"},
		"on those with a GPU":       {"g1.medium", nil, "m1.small"},
		"on all but those with one": {"m1.small", []string{"g1.medium"}, "m1.medium"},
	} {
		t.Run(name, func(t *testing.T) {
			agent := podsim.Spec("cpu: 1", "nodeSelector: {feature.node.kubernetes.io/found: 'true'}")
			w := newWorld(t)
			w.AddDaemonSet("agent", agent)
			w.EditNode(w.AddNode("default", row.labelled, "a"), func(n *corev1.Node) { n.Labels["feature.node.kubernetes.io/found"] = "true" })
			for _, instanceType := range row.unlabelled {
				w.AddNode("default", instanceType, "a")
			}
			w.Advance(time.Hour)
			w.Cluster.Observe(w.Txn)

			w = restarted(t, w)
			w.AddDaemonSet("agent", agent)
			w.Cluster.Observe(w.Txn)
			w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
			wantPlan(t, w.Schedule(), row.want)
		})
	}
}

func TestAWrongMachineIsNotBoughtAgain(t *testing.T) {
	taint := func(key string) func(*podsim.World) {
		return func(w *podsim.World) {
			w.EditNode(w.Machines[0], func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}} })
		}
	}
	for name, row := range map[string]struct {
		spoil      func(*podsim.World)
		want, says string
	}{
		"a taint": {taint("surprise"), "; 1 NodeUnsuitable", "surprise"},
		"a label": {func(w *podsim.World) {
			w.EditNode(w.Machines[0], func(n *corev1.Node) { n.Labels["kubernetes.io/os"] = "other" })
		}, "; 1 NodeUnsuitable", "labels"},
		"too little room": {func(w *podsim.World) {
			w.EditNode(w.Machines[0], func(n *corev1.Node) { n.Status.Allocatable["cpu"] = resource.MustParse("1") })
		}, "m1.medium", ""},
		"poor health is bad luck": {taint(corev1.TaintNodeDiskPressure), "m1.small", ""},
		"and a taint that came later": {func(w *podsim.World) {
			w.EditNode(w.Machines[0], func(n *corev1.Node) { n.Labels[scheduling.LabelInitialized] = "true" })
			taint("example.com/retiring")(w)
		}, "m1.small", ""},
		"and so is another pod": {func(w *podsim.World) { w.Place(w.Deploy("other", 0, podsim.Spec("cpu: 1", "")), w.Machines[0], 1) }, "m1.small", ""},
	} {
		t.Run(name, func(t *testing.T) {
			spec := podsim.Spec("cpu: 1500m", "nodeSelector: {kubernetes.io/os: linux}")
			w := newWorld(t)
			w.Deploy("web", 1, spec)
			w.LaunchPlanned()
			w.JoinAll()
			row.spoil(w)
			w.Cluster.ObserveRefusal(w.Machines[0].NodeClaim, w.Cluster.NodeOf(w.Machines[0].ID), w.Cluster.Pending()[0])

			w = restarted(t, w)
			w.Deploy("web", 1, spec)
			wantPlan(t, w.Schedule(), row.want)
			if row.says == "" {
				return
			}
			wantReason(t, w.Schedule(), row.says)
			w.AddPool("another", "", "")
			wantPlan(t, w.Schedule(), "another/m1.small")
		})
	}
}

func TestARefusalEndsOnceALaterNodeDisprovesIt(t *testing.T) {
	w := newWorld(t)
	older, m := w.AddNode("default", "m1.small", "a"), w.AddNode("default", "m1.small", "a")
	w.EditNode(m, func(n *corev1.Node) {
		n.CreationTimestamp, n.Spec.Taints = metav1.NewTime(w.Now), []corev1.Taint{{Key: "slow", Effect: corev1.TaintEffectNoSchedule}}
	})
	web := w.Deploy("web", 1, podsim.Spec("cpu: 1500m", ""))
	w.Place(web, older, 1)
	w.Schedule()
	w.Cluster.ObserveRefusal(m.NodeClaim, w.Cluster.NodeOf(m.ID), w.Cluster.Pending()[0])
	w.Cluster.Observe(w.Txn)
	wantPlan(t, w.Schedule(), "; 1 "+scheduling.NodeUnsuitable)
	w.EditNode(w.AddNode("default", "m1.small", "a"), func(n *corev1.Node) { n.CreationTimestamp = metav1.NewTime(w.Now) })
	w.Place(w.Deploy("other", 0, podsim.Spec("cpu: 1", "")), w.Machines[2], 1)
	w.Cluster.Observe(w.Txn)
	wantPlan(t, w.Schedule(), "m1.small")
}

func TestATaintThatAPoolsNodesJoinWithHoldsForEveryPod(t *testing.T) {
	w := newWorld(t)
	w.Deploy("first", 1, podsim.Spec("cpu: 1", ""))
	w.LaunchPlanned()
	w.JoinAll()
	w.EditNode(w.Machines[0], func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "surprise", Effect: corev1.TaintEffectNoSchedule}}
	})
	w.Cluster.ObserveRefusal(w.Machines[0].NodeClaim, w.Cluster.NodeOf(w.Machines[0].ID), w.Cluster.Pending()[0])
	for want, spec := range map[string]corev1.PodSpec{
		"; 1 NodeUnsuitable": podsim.Spec("cpu: 5", ""),
		"m1.small":           podsim.Spec("cpu: 1", "tolerations: [{key: surprise, operator: Exists}]"),
		"g1.medium":          podsim.Spec("nvidia.com/gpu: 1", ""),
	} {
		next := restarted(t, w)
		next.Deploy("second", 1, spec)
		wantPlan(t, next.Schedule(), want)
	}
}
