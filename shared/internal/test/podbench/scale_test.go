//go:build unix

package podbench

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// measure reports the CPU time of each call, the garbage collector's included. Unlike the clock, it holds on a busy machine.
func measure(b *testing.B, call func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := cpu()
	for b.Loop() {
		call()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((cpu()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func BenchmarkFirstLaunch(b *testing.B) {
	for _, name := range []string{"web-30", "web-300", "strict-300", "batch-200", "web-3000"} {
		b.Run(name, func(b *testing.B) {
			w := newSnapshot(b, "on-demand")
			w.Add(load(b, name)...)
			w.Schedule()
			measure(b, func() { scheduling.Schedule(w.Planner, w.Txn, w.SchedulingInput()) })
		})
	}
}

// large returns a full cluster with about 30 pods on each Node, a PodDisruptionBudget on each app, and a third of the apps spread over zones.
func large(b *testing.B, nodes int) *podsim.World {
	w, random := newSnapshot(b, "on-demand"), rand.New(rand.NewPCG(1, 1))
	w.Add(podsim.Agents()...)
	var machines []*podsim.Machine
	for i := range nodes {
		machines = append(machines, w.AddNode("default", "m5a.4xlarge", "us-east-1"+string(rune('a'+i%3))))
	}
	for next := 0; next < 25*nodes; {
		name, fields := fmt.Sprint("app-", len(w.Apps)), ""
		if len(w.Apps)%3 == 0 {
			fields = podsim.Spread(name, podsim.Zone)
		}
		millicores := 500 + random.IntN(110)
		a := w.Deploy(name, 0, podsim.Spec(fmt.Sprintf("cpu: %dm, memory: %dMi", millicores, millicores*4), fields))
		w.SetBudget(a, 2)
		for range min(3+3*random.IntN(6), 25*nodes-next) {
			w.Place(a, machines[next%nodes], 1)
			next++
		}
	}
	w.Advance(time.Minute)
	return w
}

func BenchmarkOnePod(b *testing.B) {
	for _, nodes := range []int{100, 1000, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			w := large(b, nodes)
			w.Deploy("lone", 1, podsim.Spec("cpu: 4", podsim.Spread("lone", podsim.Zone)))
			if plan := w.Schedule(); plan.Machines() != 1 {
				b.Fatalf("the pod gets %d machines", plan.Machines())
			}
			in := w.SchedulingInput()
			measure(b, func() { w.Planner.Next(w.Txn, scheduling.Schedule(w.Planner, w.Txn, in).Demands[0]) })

			// The test's own copy of each pod is in this too.
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
			runtime.KeepAlive(w)
		})
	}
}

func BenchmarkEvaluation(b *testing.B) {
	for _, row := range []struct {
		name   string
		change func(*podsim.World)
	}{
		{"full", func(*podsim.World) {}},
		{"halved", func(w *podsim.World) {
			for _, a := range w.Apps {
				w.Shrink(a, (a.Replicas+1)/2)
			}
		}},
		{"drifted", func(w *podsim.World) {
			for _, m := range w.Machines {
				m.Drift = state.Drift{Reason: "AMIDrift"}
			}
		}},
	} {
		for _, nodes := range []int{1000, 5000} {
			b.Run(fmt.Sprint(row.name, "-", nodes), func(b *testing.B) {
				w := large(b, nodes)
				w.Advance(48 * time.Hour) // so that no move is held back
				row.change(w)
				moved := 0
				measure(b, func() { moved = len(w.Machines) - len(w.Decide().Blocked) })
				b.ReportMetric(float64(moved), "machines-moved")
			})
		}
	}
}
