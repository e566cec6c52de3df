//go:build unix

package cycle

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/largecluster"
	"github.com/fleetwright/fleetwright/shared/internal/test/measure"
)

func BenchmarkListAtTheLimit(b *testing.B) {
	server := largecluster.New(state.MaxNodes, state.MaxPods)
	view := newView(server.Client())
	measure.CPU(b, func() {
		view = newView(server.Client())
		if err := view.Sync(b.Context(), ""); err != nil {
			b.Fatal(err)
		}
	})
	if size := view.Store.Size(); size != (state.ClusterSize{Nodes: state.MaxNodes, Pods: state.MaxPods}) {
		b.Fatalf("the view has %+v", size)
	}
	runtime.GC()
	b.ReportMetric(measure.LiveHeapMB(), "live-MB")
	runtime.KeepAlive(view)
}

func BenchmarkReplay(b *testing.B) {
	for _, events := range []int{5000, 45_000} {
		b.Run(fmt.Sprint("events=", events), func(b *testing.B) {
			server := largecluster.New(300, 9000)
			view := newView(server.Client())
			sync := func() {
				if err := view.Confirm(b.Context(), time.Now()); err != nil {
					b.Fatal(err)
				}
			}
			sync()
			runtime.GC()
			before, peak := measure.LiveHeapMB(), 0.0
			server.OnSend = func() { peak = max(peak, measure.LiveHeapMB()) }
			measure.CPU(b, func() {
				server.ChangePods(events)
				sync()
			})
			b.ReportMetric(peak-before, "grown-MB")
		})
	}
}
