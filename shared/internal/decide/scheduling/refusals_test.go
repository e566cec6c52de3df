package scheduling_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// refuse launches for the pending pod, spoils that Node, and reports whether the machine is blamed.
func refuse(w *podsim.World, spoil func(*corev1.Node)) bool {
	w.LaunchPlanned()
	w.JoinAll()
	m := w.Machines[0]
	w.EditNode(m, spoil)
	return w.Cluster.ObserveRefusal(m.NodeClaim, w.Cluster.NodeOf(m.ID), w.Cluster.Pending()[0])
}

func TestARefusalEndsOnceItsCauseMayHaveGone(t *testing.T) {
	agent := func(w *podsim.World, generation string) {
		d := &appsv1.DaemonSet{ObjectMeta: named("agent")}
		d.Annotations, d.Spec.Template.Spec = map[string]string{appsv1.DeprecatedTemplateGeneration: generation}, podsim.Spec("cpu: 10m", "")
		w.Cluster.Set(d)
	}
	for name, row := range map[string]struct {
		change func(*podsim.World)
		want   string
	}{
		"nothing has changed":    {func(*podsim.World) {}, "; 1 NodeUnsuitable"},
		"a DaemonSet is updated": {func(w *podsim.World) { agent(w, "2") }, "m1.small"},
		"one is deleted":         {func(w *podsim.World) { w.Cluster.Delete(&appsv1.DaemonSet{ObjectMeta: named("agent")}) }, "m1.small"},
		"one is added":           {func(w *podsim.World) { w.AddDaemonSet("untainter", podsim.Spec("", "")) }, "m1.small"},
		"the class has new images": {func(w *podsim.World) {
			for i := range w.Class("default").Status.AMIs {
				w.Class("default").Status.AMIs[i].ID += "1"
			}
		}, "m1.small"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			agent(w, "1")
			w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
			refuse(w, func(n *corev1.Node) {
				n.Spec.Taints = []corev1.Taint{{Key: "surprise", Effect: corev1.TaintEffectNoSchedule}}
			})

			w = restarted(t, w)
			agent(w, "1")
			row.change(w)
			w.Cluster.Observe(w.Txn)
			w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
			wantPlan(t, w.Schedule(), row.want)
		})
	}
}

func TestAFailedGPUIsNotBlamedOnItsType(t *testing.T) {
	w := newWorld(t)
	w.Deploy("train", 1, podsim.Spec("nvidia.com/gpu: 1", ""))
	if refuse(w, func(n *corev1.Node) { n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("0") }) {
		t.Errorf("it stores %+v", w.Cluster.Observations())
	}
}

func TestATaintIsNotBlamedOnThePoolWhileAnAgentIsStarting(t *testing.T) {
	w := newWorld(t)
	w.AddDaemonSet("agent", podsim.Spec("cpu: 10m", "tolerations: [{key: agent-not-ready, operator: Exists}]"))
	w.Deploy("web", 1, podsim.Spec("cpu: 1", ""))
	if refuse(w, func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "agent-not-ready", Effect: corev1.TaintEffectNoSchedule}}
	}) {
		t.Errorf("it stores %+v", w.Cluster.Observations())
	}
}
