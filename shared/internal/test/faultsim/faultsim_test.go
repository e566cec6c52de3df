package faultsim

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	// mostFailures ends a run that would only repeat itself.
	mostFailures = 5
	traceTail    = 40
)

func withRequests() scenario { return scenario{(*world).playRequests, 300, counters, nil} }

func withPods() scenario {
	return scenario{(*world).playCluster, 100, clusterCounters, rareClusterCounters}
}

func TestMain(m *testing.M) {
	// A seed makes much garbage and keeps little, so collecting by size is far cheaper than by growth.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(256 << 20)
	runtime.MemProfileRate = 0
	m.Run()
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n == 0 {
		t.Fatalf("%s is %q: set it to a positive number", name, text)
	}
	return n
}

func TestPromisesHoldForRequests(t *testing.T) { withRequests().run(t) }

func TestPromisesHoldForPods(t *testing.T) { withPods().run(t) }

func (sc scenario) run(t *testing.T) {
	test := t.Name()
	if seed := setting(t, "FLEETWRIGHT_SEED", 0); seed > 0 {
		r := sc.simulate(t, seed, sabotage{})
		if t.Logf("seed %d:\n%s", seed, r.trace); r.violation != nil {
			t.Errorf("seed %d broke %q: %s", seed, r.violation.invariant, r.violation.detail)
		}
		return
	}
	first, seeds := setting(t, "FLEETWRIGHT_FIRST_SEED", 1), setting(t, "FLEETWRIGHT_SEEDS", sc.seeds)
	var taken, failures atomic.Uint64
	var mu sync.Mutex
	var lanes sync.WaitGroup
	total, ran := tally{}, 0
	lane := func(t *testing.T) {
		for n := taken.Add(1); n <= seeds && failures.Load() < mostFailures; n = taken.Add(1) {
			seed := first + n - 1
			r := sc.simulate(t, seed, sabotage{})
			if r.violation != nil {
				failures.Add(1)
				t.Errorf("seed %d broke %q: %s\n...\n%sSee all of it with:\n  FLEETWRIGHT_SEED=%[1]d go test ./shared/internal/test/faultsim -run %[5]s -v",
					seed, r.violation.invariant, r.violation.detail, r.trace[max(len(r.trace)-traceTail, 0):], test)
			}
			mu.Lock()
			ran++
			for c, n := range r.tally {
				total[c] += n
			}
			mu.Unlock()
		}
	}
	for range runtime.GOMAXPROCS(0) {
		lanes.Go(func() { t.Run("lane", lane) })
	}
	lanes.Wait()
	t.Logf("%d seeds exercised:\n%s", ran, total)
	if t.Failed() {
		return
	}
	for _, c := range slices.Concat(sc.counters, sc.rare) {
		if total[c] == 0 && (seeds >= 10*sc.seeds || seeds >= sc.seeds && !slices.Contains(sc.rare, c)) {
			t.Errorf("no seed exercised %q", c)
		}
	}
}

func TestASeedReplaysIdentically(t *testing.T) {
	previous := ""
	for seed := range uint64(12) {
		sc := []scenario{withRequests(), withPods()}[seed%2]
		first, second := sc.simulate(t, seed+1, sabotage{}).trace.String(), sc.simulate(t, seed+1, sabotage{}).trace.String()
		if diff := cmp.Diff(first, second); diff != "" {
			t.Fatalf("seed %d ran differently the second time:\n%.3000s", seed+1, diff)
		}
		if first == previous {
			t.Fatalf("seeds %d and %d ran alike", seed, seed+1)
		}
		previous = first
	}
}
