package scheduling_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

func TestANominatedPodIsAResidentOfItsNode(t *testing.T) {
	w := podsim.New(t, fixture.Catalog())
	w.AddPool("default", "", "")
	node := w.Cluster.NodeOf(w.AddNode("default", "m1.small", "a").ID)
	nominate := func(to string) {
		w.Cluster.Set(unschedulable("nominated", func(p *corev1.Pod) { p.Status.NominatedNodeName = to }))
	}
	scheduler := func() *scheduling.Scheduler { return scheduling.NewScheduler(w.Planner, w.Txn, w.SchedulingInput()) }

	nominate(node.Name)
	if len(node.ReschedulablePods()) != 1 || !scheduler().Expects(node) {
		t.Error("the Node counts as empty")
	}
	if len(node.Pods()) > 0 {
		t.Error("a drain would evict the pod, which is not bound")
	}
	if got := describe(w.Schedule()); got != "" {
		t.Errorf("the nominated pod gets %q", got)
	}
	w.Cluster.Set(unschedulable("other", asItIs))
	if got := describe(w.Schedule()); got != "m1.small" {
		t.Errorf("another pod gets %q, though the Node's room is held", got)
	}
	other := w.Cluster.Pod("default", "other")
	if bound := scheduling.Bindable(w.Cluster, node, map[string]int{other.Shape: 1}, nil); len(bound) > 0 {
		t.Error("another pod is bound into the room that is held")
	}

	nominate("")
	if len(node.ReschedulablePods()) > 0 || scheduler().Expects(node) || scheduling.Fits(w.Cluster, other, node).Code != "" {
		t.Error("the room is still held after the nomination has gone")
	}
}
