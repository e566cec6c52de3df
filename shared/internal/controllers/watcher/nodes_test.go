//go:build unix

package watcher

import (
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/largecluster"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
)

func TestWhichChangesOfANodeAreReported(t *testing.T) {
	taint := func(key string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key}) }
	}
	for name, row := range map[string]struct {
		edit     func(*corev1.Node)
		reported bool
	}{
		"a user's label":          {func(n *corev1.Node) { n.Labels = map[string]string{"team": "a"} }, true},
		"a user's taint":          {taint("team"), true},
		"a user's cordon":         {func(n *corev1.Node) { n.Spec.Unschedulable = true }, true},
		"the taint that follows":  {taint(corev1.TaintNodeUnschedulable), false},
		"our taint":               {taint(api.TaintUnbound), false},
		"our labels, all at once": {func(n *corev1.Node) { n.Labels = map[string]string{"team": "a", scheduling.LabelRegistered: "true"} }, false},
	} {
		s, n := nodes(), &corev1.Node{}
		if _, err := s.start(t.Context(), largecluster.New(0, 0).Client()); err != nil || !s.matters(watch.Event{Type: watch.Added, Object: n}) {
			t.Fatalf("a new Node is not reported: %v", err)
		}
		if row.edit(n); s.matters(watch.Event{Type: watch.Modified, Object: n}) != row.reported {
			t.Errorf("%s: it is reported: %t", name, !row.reported)
		}
	}
}

func BenchmarkStartAtTheLimit(b *testing.B) {
	server, peak := largecluster.New(state.MaxNodes, 0), 0.0
	server.OnSend = func() { peak = max(peak, measure.LiveHeapMB()) }
	runtime.GC()
	measure.CPU(b, func() {
		if _, err := nodes().start(b.Context(), server.Client()); err != nil {
			b.Fatal(err)
		}
	})
	b.ReportMetric(peak, "peak-live-MB")
}
