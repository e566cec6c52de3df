package binpack_test

import (
	"math/rand/v2"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

func TestExtendedResourcesArePacked(t *testing.T) {
	widgets := func(n int64) resources.Extended { return resources.Extended{"example.com/widget": n} }
	few, many := bin(8, 20), bin(8, 50)
	few.Extended, many.Extended = widgets(1), widgets(4)
	got := solve(t, binpack.Problem{
		Bins: []binpack.Bin{bin(8, 10), few, many}, Headroom: binpacktest.Room(),
		Items: []binpack.Item{
			{Size: cores(1), Extended: widgets(1), Count: 5}, {Size: cores(1), Count: 19}, {Size: cores(1), Extended: widgets(5), Count: 1},
		},
	})
	if want := (binpacktest.Summary{Price: 80, Machines: 3, Groups: 3, Unplaced: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNoPlanOverdrawsAnExtendedResource(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(most int64) resources.Extended {
			e := resources.Extended{}
			for _, name := range []string{"example.com/a", "example.com/b", "hugepages-2Mi"} {
				if random.IntN(2) == 0 {
					e[name] = 1 + random.Int64N(most)
				}
			}
			return e
		}
		p := binpack.Problem{Headroom: binpacktest.Room(), Quick: true}
		for range 12 {
			b := bin(4+random.Int64N(28), 10+random.Int64N(90))
			b.Extended = some(12)
			p.Bins = append(p.Bins, b)
			p.Items = append(p.Items, binpack.Item{Size: cores(1 + random.Int64N(2)), Extended: some(4), Count: 1 + random.IntN(30)})
		}
		if _, err := binpacktest.Check(p, binpack.Solve(p)); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}
