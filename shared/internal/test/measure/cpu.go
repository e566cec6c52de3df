//go:build unix

package measure

import (
	"runtime"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"
)

// ProcessCPU returns the user and system time of the process so far. Unlike the clock, it holds on a busy machine.
func ProcessCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// CPU reports the CPU time of each call, the garbage collector's included.
func CPU(b *testing.B, call func()) {
	runtime.GC()
	before := ProcessCPU()
	for b.Loop() {
		call()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((ProcessCPU()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

// LiveHeapMB returns what the garbage collector last found to be in use.
func LiveHeapMB() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / 1e6
}
