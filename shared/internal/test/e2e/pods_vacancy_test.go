package e2e

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubelet"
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
