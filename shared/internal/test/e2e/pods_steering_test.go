package e2e

import (
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// deletionCosts counts the pods of "web" by their deletion cost.
func (w world) deletionCosts() map[string]int {
	costs := map[string]int{}
	for _, p := range w.podsOf("web") {
		costs[p.Annotations[corev1.PodDeletionCost]]++
	}
	return costs
}

// withThreeFullNodes runs "web" with four pods on each.
func (w world) withThreeFullNodes() {
	w.apply(pool(oneType, "disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 0s}"))
	w.deploy(app("web", 12, "400m"))
	w.wantMachines(3, 3)
	want(w.T, "the number of costs, one for each Node and one for the last two pods", len(w.deletionCosts()), 4)
}

func TestFallingDemandEmptiesMachinesWithNoEviction(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withThreeFullNodes()
		w.scale("web", 8)
		w.Advance(boot)
		w.wantMachines(2, 3)
		w.scale("web", 12)
		w.Advance(boot)
		w.scale("web", 8)
		w.Advance(time.Hour)
		want(t, "whether the newest machine still runs", w.launched()[3].Live(), false)
		want(t, "the number of machines", len(w.live()), 2)
		want(t, "the number of evictions", w.Count("pods", evictions), 0)
		want(t, "the number of patches, which is one for each pod", w.Count("pods", "patch pods"), 16)
	})
}

func TestAUsersDeletionCostTakesOursOffItsReplicaSet(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withThreeFullNodes()
		want(t, "the error", kubesim.Edit(w.Cluster.Cluster, w.podsOf("web")[0], func(p *corev1.Pod) { p.Annotations[corev1.PodDeletionCost] = "-7" }), nil)
		w.Advance(boot)
		want(t, "the pods with the user's cost", w.deletionCosts()["-7"], 1)
		want(t, "the pods with none", w.deletionCosts()[""], 11)
	})
}

func TestTurningPodsOffRemovesOurDeletionCosts(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.withThreeFullNodes()
		want(t, "the error", w.deleteResource(cfn.Event{ResourceProperties: map[string]any{"Scope": "Nodes"}}, nil), nil)
		w.Advance(boot)
		for _, p := range w.podsOf("web") {
			want(t, "the number of annotations", len(p.Annotations), 0)
		}
	})
}
