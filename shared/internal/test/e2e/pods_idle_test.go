package e2e

import (
	"testing"
	"time"
)

// The benchmark's model of an idle month assumes these passes and no others.
func TestAnIdleClusterGetsAPassForEachSweepAndTwoForEachWatcher(t *testing.T) {
	podScenario(t, func(t *testing.T, w world) {
		w.apply(pool())
		if err := w.Cluster.Apply(app("web", 3, "1")); err != nil {
			t.Fatal(err)
		}
		w.Advance(time.Hour)
		if len(w.Cluster.Nodes()) == 0 {
			t.Fatal("the pods got no Node")
		}
		w.ResetCalls()
		w.Advance(time.Hour)
		// Each pass lists the Nodes once.
		if passes, most := w.Count("pods", "list nodes"), 60+2*12; passes < 60 || passes > most {
			t.Errorf("%d passes in an hour, want 60 to %d", passes, most)
		}
		// Only the time at which the cluster was last read is stored, every other minute.
		if writes := w.Count("pods", "PutItem") + w.Count("pods", "TransactWriteItems"); writes > 36 {
			t.Errorf("%d writes in an hour", writes)
		}
	})
}
