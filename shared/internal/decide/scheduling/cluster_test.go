package scheduling_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func unschedulable(name string, edit func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: named(name), Spec: podsim.Spec("cpu: 1", "")}
	p.Labels = map[string]string{"app": "web", "tier": "front"}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	edit(p)
	return p
}

func asItIs[T any](*T) {}

func TestWhichPodsArePending(t *testing.T) {
	c := scheduling.NewCluster()
	for name, edit := range map[string]func(*corev1.Pod){
		"pending":     asItIs[corev1.Pod],
		"untried":     func(p *corev1.Pod) { p.Status.Conditions = nil },
		"bound":       func(p *corev1.Pod) { p.Spec.NodeName = "n" },
		"gated":       func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "g"}} },
		"preempting":  func(p *corev1.Pod) { p.Status.NominatedNodeName = "n" },
		"terminating": func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
		"failed":      func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed },
		"daemon":      func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "d"}} },
	} {
		c.Set(unschedulable(name, edit))
	}
	for _, p := range c.Pending() {
		if p.Name != "pending" {
			t.Errorf("the %s pod counts", p.Name)
		}
	}
	if len(c.Pending()) == 0 {
		t.Error("the pending pod does not count")
	}
}

func TestTheGenerationRisesOnlyForWhatMatters(t *testing.T) {
	node := func(edit func(*corev1.Node)) *corev1.Node {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		edit(n)
		return n
	}
	budget := func(status policyv1.PodDisruptionBudgetStatus) runtime.Object {
		return &policyv1.PodDisruptionBudget{ObjectMeta: named("b"), Status: status}
	}
	for name, row := range map[string]struct {
		change runtime.Object
		rises  bool
	}{
		"a heartbeat":            {node(func(n *corev1.Node) { n.ResourceVersion, n.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now() }), false},
		"a pulled image":         {node(func(n *corev1.Node) { n.Status.Images = []corev1.ContainerImage{{}} }), false},
		"a new scheduler report": {unschedulable("p", func(p *corev1.Pod) { p.ResourceVersion, p.Status.Conditions[0].Message = "2", "0/9 nodes" }), false},
		"a budget's other count": {budget(policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 3}), false},
		"a Node that fails":      {node(func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse }), true},
		"a binding":              {unschedulable("p", func(p *corev1.Pod) { p.Spec.NodeName = "n" }), true},
		"an annotation":          {unschedulable("p", func(p *corev1.Pod) { p.Annotations = map[string]string{scheduling.DoNotDisrupt: "true"} }), true},
		"a budget that opens":    {budget(policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1}), true},
	} {
		c := scheduling.NewCluster()
		for _, object := range []runtime.Object{node(asItIs), unschedulable("p", asItIs), budget(policyv1.PodDisruptionBudgetStatus{})} {
			c.Set(object)
		}
		before := c.Generation()
		c.Set(row.change)
		if rose := c.Generation() > before; rose != row.rises {
			t.Errorf("%s: the generation rose: %t", name, rose)
		}
	}
}

func TestTheBudgetsOfAPod(t *testing.T) {
	c := scheduling.NewCluster()
	set := func(name string, selector *metav1.LabelSelector) {
		c.Set(&policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}})
	}
	labels := func(app, tier string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app, "tier": tier}}
	}
	set("all", &metav1.LabelSelector{})
	set("none", nil)
	set("both labels", labels("web", "front"))
	set("one label", labels("db", "front"))
	set("expression", &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}}})
	set("edited", labels("web", "front"))
	set("edited", labels("web", "back"))
	set("deleted", labels("web", "front"))
	c.Delete(&policyv1.PodDisruptionBudget{ObjectMeta: named("deleted")})
	c.Set(unschedulable("p", asItIs))

	var got []string
	for _, b := range c.Budgets(c.Pod("default", "p")) {
		got = append(got, b.Name)
	}
	if want := []string{"all", "both labels", "expression"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
