package binpacktest_test

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

func TestCheckRefusesBadPlans(t *testing.T) {
	p := binpack.Problem{
		Items:    []binpack.Item{{Size: resources.Vector{resources.CPU: 2}, Count: 4}},
		Bins:     []binpack.Bin{{Holds: resources.Vector{resources.CPU: 5}, Price: 1, Uses: resources.Vector{resources.Nodes: 1}}},
		Headroom: resources.Vector{resources.Nodes: 3},
	}
	for want, tt := range map[string]struct{ machines, each int }{
		"needs more cpu":  {1, 4},
		"6 are placed":    {3, 2},
		"uses more nodes": {4, 1},
		"is left out":     {1, 2},
		"malformed":       {0, 2},
	} {
		_, err := binpacktest.Check(p, []binpack.Group{{Count: tt.machines, Planned: []binpack.Replicas{{Count: tt.each}}}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheBoundIsNeverAboveTheOptimum(t *testing.T) {
	for seed := range uint64(10) {
		p := binpacktest.Kinds[seed%2].Problem(seed, binpacktest.Bins())
		if bound, optimum := binpacktest.LowerBound(p), float64(binpacktest.Optimum(p)); bound > optimum*(1+1e-9) || bound < 0.8*optimum {
			t.Errorf("seed %d: the bound is %.0f, and the optimum %.0f", seed, bound, optimum)
		}
	}
}
