package scheduling_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// gang adds pods that must share a domain, and that differ in a label, as the workers of a training job do.
func gang(w *podsim.World, pods int, key string) {
	for i := range pods {
		w.Cluster.Set(unschedulable(fmt.Sprint("worker-", i), func(p *corev1.Pod) {
			p.Labels, p.Spec = map[string]string{"app": "train", "rank": fmt.Sprint(i)}, podsim.Spec("cpu: 10m", podsim.Affinity("podAffinity", "train", key))
		}))
	}
}

func TestHundredsOfPodsThatAreAllTiedGetOneZone(t *testing.T) {
	w := newWorld(t)
	gang(w, 300, zone)
	plan := w.Schedule()
	zones := map[string]bool{}
	for machine := range strings.SplitSeq(describe(plan), ", ") {
		_, pinned, _ := strings.Cut(machine, " in ")
		zones[pinned] = true
	}
	if len(plan.Placed) != 300 || len(zones) != 1 || zones[""] {
		t.Errorf("the plan is %q", describe(plan))
	}
}

func BenchmarkPodsThatAreAllTied(b *testing.B) {
	for _, row := range []struct {
		pods int
		key  string
	}{{100, zone}, {1000, zone}, {100, hostname}, {300, hostname}} {
		b.Run(fmt.Sprint(row.pods, " by ", path.Base(row.key)), func(b *testing.B) {
			w := podsim.New(b, fixture.Catalog())
			w.AddPool("default", "", "")
			gang(w, row.pods, row.key)
			for b.Loop() {
				w.Schedule()
			}
		})
	}
}
