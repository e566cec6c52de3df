package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// loseAPodDuringARoll deletes one of two pods while the replacement for their machine boots.
func loseAPodDuringARoll(w world) {
	w.apply(pool())
	w.deploy(app("web", 2, "500m"), webBudget(1))
	w.apply(class("userData: echo edited"))
	for len(w.live()) < 2 {
		w.Advance(5 * time.Second)
	}
	w.Cluster.Delete(w.podsOf("web")[0])
}

func TestAPodThatIsDeletedDuringItsMoveBuysNoSecondMachine(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		loseAPodDuringARoll(w)
		w.Advance(boot)
		w.wantAtRest()
		w.wantMachines(1, 2)
		want(t, "the number of moves undone", len(w.Events(api.MoveUndone)), 0)
	})
}

func TestAPodThatIsDeletedDuringItsMoveLeavesItsRoomInItsOwnZone(t *testing.T) {
	for deleted := range 3 {
		t.Run(fmt.Sprint(deleted), func(t *testing.T) {
			podScenario(t, func(t *testing.T, w world) {
				w.apply(pool(atOnce))
				w.deploy(app("web", 3, "500m", overZones), webBudget(1))
				w.apply(class("userData: echo edited"))
				for len(w.live()) < 6 {
					w.Advance(5 * time.Second)
				}
				w.Cluster.Delete(w.podsOf("web")[deleted])
				w.Advance(3 * boot)
				w.wantAtRest()
				w.wantMachines(3, 6)
				want(t, "the number of moves undone", len(w.Events(api.MoveUndone)), 0)
			})
		})
	}
}

func TestAPodDoesNotWaitForAReplacementThatRefusesIt(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		loseAPodDuringARoll(w)
		old := w.Cluster.Nodes()[0].Name
		for len(w.Cluster.Nodes()) < 2 {
			w.RunUntil(time.Now().Add(100 * time.Millisecond))
		}
		for _, n := range w.Cluster.Nodes() {
			if n.Name != old {
				w.check(kubesim.Edit(w.Cluster.Cluster, n, func(n *corev1.Node) {
					n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "quarantine", Effect: corev1.TaintEffectNoSchedule})
				}))
			}
		}
		w.Advance(2 * boot)
		want(t, "the number of ready pods", w.readyPods("web"), 2)
	})
}

func TestAReplacementThatRunsAPodOutlastsItsMove(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		loseAPodDuringARoll(w)
		w.Cluster.Kubelets.Configure(func(s *kubelet.Settings) { s.PodStart = 5 * time.Minute }) // so its budget holds the move up
		w.Advance(2 * time.Minute)
		w.apply(pool(`disruption: {budgets: [{nodes: "0"}]}`))
		w.Advance(10 * time.Minute)
		want(t, "the number of moves undone", len(w.Events(api.MoveUndone)), 1)
		want(t, "the number of evictions", w.Count("pods", "create pods/eviction"), 0)
		w.wantAtRest()
		w.wantMachines(2, 2)
	})
}
