package realcluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
	"github.com/fleetwright/fleetwright/shared/internal/test/realcluster"
)

const (
	nodeBudget = 4
	// quiet is longer than consolidateAfter, the gap between two looks for savings, and a move's preparation together.
	quiet = 30 * time.Second
)

// With minimumSavings at zero no move waits for its machines to age, so a cluster that is quiet is at rest.
var consolidate = fmt.Sprintf("consolidateAfter: 2s, minimumSavings: 0%%, budgets: [{nodes: '%d'}]", nodeBudget)

// protect gives every Deployment a budget of a quarter of its pods, and returns how many that keeps.
func (w *world) protect(s *state) (floors map[string]int) {
	floors = map[string]int{}
	for _, d := range s.Deployments {
		floors[d.Name] = int(*d.Spec.Replicas) * 3 / 4
		w.create(fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {maxUnavailable: 25%%, selector: {matchLabels: {app: %[1]s}}}}", d.Name))
	}
	return floors
}

func (w *world) untilAtRest() *state {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), w.patience)
	defer cancel()
	s, err := w.UntilAtRest(ctx, quiet)
	w.check(err)
	return s
}

// halveAndEmpty takes a running cluster through consolidation to nothing, and returns it as it settled when halved.
func (w *world) halveAndEmpty() *state {
	w.check(w.Scale(w.Context(), func(now int32) int32 { return (now + 1) / 2 }))
	before := w.until((*state).AllRunning)
	protected := before.AppPods()[0]
	w.check(controlplane.Patch(w.Context(), w.Plane.Client, kube.PodPath(protected), "{metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}"))
	stop := w.monitor(w.protect(before))

	began := time.Now()
	w.send(realcluster.Pool(consolidate))
	settled := w.untilAtRest()
	w.Logf("%d pods went from $%.3f on %d machines to $%.3f on %d, with %d launches and %d evictions, in %s", len(settled.AppPods()),
		before.HourlyPrice(), len(before.Machines), settled.HourlyPrice(), len(settled.Machines),
		len(settled.Launched)-len(before.Launched), stop(), (time.Since(began) - quiet).Round(time.Second))
	later := w.untilAtRest()
	if later.Population() != settled.Population() {
		w.Errorf("it did not stay at rest: %d more machines were launched", len(later.Launched)-len(settled.Launched))
	}
	if pod := podOf(later, protected.Name); pod == nil || pod.UID != protected.UID {
		w.Error("the protected pod was moved")
	}

	stop = w.monitor(nil)
	defer stop()
	w.check(w.Scale(w.Context(), func(int32) int32 { return 0 }))
	w.until((*state).NothingLeft)
	return settled
}

func TestKubeAHalvedClusterGetsCheaperAndThenRests(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	full := w.launch(realcluster.Services(3, 80))
	if halved := w.halveAndEmpty(); halved.HourlyPrice() > 0.8*full.HourlyPrice() {
		t.Errorf("half the pods cost $%.3f, and all of them $%.3f", halved.HourlyPrice(), full.HourlyPrice())
	}
}

func TestKubeDriftedMachinesAreReplacedWithinBudgets(t *testing.T) {
	t.Parallel()
	w := start(t, nil)
	before := w.launch(realcluster.Services(4, 20))
	stop := w.monitor(w.protect(before))
	defer stop()
	w.send(strings.Replace(realcluster.Class, "al2023", "bottlerocket", 1) + realcluster.Pool(keepMachines+fmt.Sprintf(", budgets: [{nodes: '%d'}]", nodeBudget)))
	for _, node := range before.Nodes {
		w.until(without(node))
	}
}
