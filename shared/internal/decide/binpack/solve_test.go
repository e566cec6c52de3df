package binpack_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack/binpacktest"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

type vector = resources.Vector

func solve(t testing.TB, p binpack.Problem) binpacktest.Summary {
	t.Helper()
	sum, err := binpacktest.Check(p, binpack.Solve(p))
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func cores(n int64) vector { return vector{resources.CPU: n} }

func bin(size, price int64) binpack.Bin {
	return binpack.Bin{Holds: cores(size), Price: price, Uses: vector{resources.CPU: size, resources.Nodes: 1, resources.HourlyPrice: price}}
}

func limit(n resources.Name, amount int64) vector {
	room := binpacktest.Room()
	room[n] = amount
	return room
}

func TestSolve(t *testing.T) {
	type items = []binpack.Item
	type bins = []binpack.Bin
	free := binpacktest.Room()
	six := items{{Size: cores(2), Count: 6}}
	sizes := bins{bin(3, 10), bin(4, 30), bin(12, 120)}
	for name, tt := range map[string]struct {
		items items
		bins  bins
		room  vector
		want  binpacktest.Summary
	}{
		"nothing to place":         {nil, sizes, free, binpacktest.Summary{}},
		"nothing to place it on":   {six, nil, free, binpacktest.Summary{Unplaced: 6}},
		"the lowest price":         {six, sizes, free, binpacktest.Summary{Price: 60, Machines: 6, Groups: 1}},
		"dearer for a node limit":  {six, sizes, limit(resources.Nodes, 3), binpacktest.Summary{Price: 90, Machines: 3, Groups: 1}},
		"dearer for a cpu limit":   {six, sizes, limit(resources.CPU, 12), binpacktest.Summary{Price: 90, Machines: 3, Groups: 1}},
		"as much as a limit lets":  {six, sizes, limit(resources.CPU, 9), binpacktest.Summary{Price: 60, Machines: 2, Groups: 1, Unplaced: 2}},
		"as much as a price buys":  {six, sizes, limit(resources.HourlyPrice, 45), binpacktest.Summary{Price: 40, Machines: 4, Groups: 1, Unplaced: 2}},
		"overdrawn":                {six, sizes, limit(resources.CPU, math.MinInt64), binpacktest.Summary{Unplaced: 6}},
		"overdrawn in what's idle": {six, sizes, limit(resources.NvidiaGPU, -1), binpacktest.Summary{Price: 60, Machines: 6, Groups: 1}},
		"fewer for 0.5% more":      {six, bins{bin(6, 500), bin(12, 1004)}, free, binpacktest.Summary{Price: 1004, Machines: 1, Groups: 1}},
		"not fewer for 0.6% more":  {six, bins{bin(6, 500), bin(12, 1006)}, free, binpacktest.Summary{Price: 1000, Machines: 2, Groups: 1}},
		"items of one size share machines": {
			items{{Size: cores(2), Count: 13}, {Size: cores(2)}, {Size: cores(2), Count: 11}}, bins{bin(12, 1)}, free,
			binpacktest.Summary{Price: 4, Machines: 4, Groups: 3},
		},
		"what fits nothing is left out": {
			items{{Size: cores(1 << 60), Count: 100_000}, {Size: cores(3), Count: 1}}, sizes, free,
			binpacktest.Summary{Price: 10, Machines: 1, Groups: 1, Unplaced: 100_000},
		},
		"totals beyond int64": {
			items{{Size: cores(1 << 59), Count: 1000}}, bins{{Holds: cores(1 << 60), Price: 1}}, resources.Limits(nil),
			binpacktest.Summary{Price: 500, Machines: 500, Groups: 1},
		},
		"a limit near the largest int64": {
			items{{Size: cores(1 << 60), Count: 10}}, bins{bin(1<<60, 1)}, resources.Limits(nil),
			binpacktest.Summary{Price: 7, Machines: 7, Groups: 1, Unplaced: 3},
		},
		"replicas that need nothing":     {items{{Count: 9}}, sizes, free, binpacktest.Summary{Price: 10, Machines: 1, Groups: 1}},
		"and beside some that need more": {items{{Count: 9}, six[0]}, sizes, free, binpacktest.Summary{Price: 60, Machines: 6, Groups: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := solve(t, binpack.Problem{Items: tt.items, Bins: tt.bins, Headroom: tt.room}); got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
		})
	}
}

// tiny returns up to six replicas and four bins, often with limits.
func tiny(seed uint64) binpack.Problem {
	random := rand.New(rand.NewPCG(seed, 0))
	draw := func(most int64) vector {
		return vector{resources.CPU: 1 + random.Int64N(most), resources.Memory: 1 + random.Int64N(most), resources.NvidiaGPU: random.Int64N(most) / 8}
	}
	p := binpack.Problem{Headroom: binpacktest.Room()}
	for left := 1 + random.IntN(6); left > 0; {
		n := 1 + random.IntN(min(left, 3))
		p.Items, left = append(p.Items, binpack.Item{Size: draw(9), Count: n}), left-n
	}
	for range 1 + random.IntN(4) {
		holds := draw(24)
		price := 100*(holds[resources.CPU]+holds[resources.Memory]) + random.Int64N(1<<random.IntN(11))
		p.Bins = append(p.Bins, binpack.Bin{Holds: holds, Price: price, Uses: holds.Plus(vector{resources.Nodes: 1})})
	}
	if random.IntN(3) == 0 {
		p.Headroom[resources.Nodes] = 1 + random.Int64N(3)
	}
	if random.IntN(3) == 0 {
		p.Headroom[resources.CPU] = random.Int64N(60)
	}
	return p
}

// When all can be placed the plan is the best there is. When not, choosing what to leave out may rarely miss.
func TestTinyProblemsMatchBruteForce(t *testing.T) {
	const seeds = 2000
	misses := 0
	for seed := range uint64(seeds) {
		p := tiny(seed)
		got := solve(t, p)
		var fullest []binpacktest.Summary
		binpacktest.Plans(p, func(plan binpacktest.Summary) {
			if len(fullest) == 0 || plan.Unplaced < fullest[0].Unplaced {
				fullest = append(fullest[:0], plan)
			} else if plan.Unplaced == fullest[0].Unplaced {
				fullest = append(fullest, plan)
			}
		})
		cheapest := slices.MinFunc(fullest, func(a, b binpacktest.Summary) int { return int(a.Price - b.Price) })
		near := func(plan binpacktest.Summary) bool { return 1000*plan.Price <= 1005*cheapest.Price }
		fewer := func(plan binpacktest.Summary) bool { return near(plan) && plan.Machines < got.Machines }
		if got.Unplaced == cheapest.Unplaced && near(got) && !slices.ContainsFunc(fullest, fewer) {
			continue
		}
		if misses++; cheapest.Unplaced == 0 || got.Unplaced > cheapest.Unplaced+1 || misses > seeds/200 {
			t.Errorf("seed %d: got %+v, and the cheapest is %+v", seed, got, cheapest)
		}
	}
}

func TestPricesAreWithin3PercentOfABound(t *testing.T) {
	for _, kind := range binpacktest.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			p := kind.Problem(1, binpacktest.Bins())
			got, bound := solve(t, p), binpacktest.LowerBound(p)
			// A few machines are far from any fractional bound.
			if strings.HasPrefix(kind.Name, "few") {
				bound = float64(binpacktest.Optimum(p))
			}
			gap := float64(got.Price)/bound - 1
			t.Logf("%+.2f%%, %+v", 100*gap, got)
			if got.Unplaced > 0 || gap > 0.03 || gap < -1e-9 {
				t.Errorf("got %+v, and the bound is %.0f", got, bound)
			}
		})
	}
}

func TestTightLimitsAreMetAndTighterOnesFilled(t *testing.T) {
	for _, kind := range everyday() {
		for _, n := range []resources.Name{resources.Nodes, resources.CPU, resources.Memory} {
			// Pricing bins by the resource gives a plan that uses little of it.
			frugal := kind.Problem(2, binpacktest.Bins())
			for b, bin := range frugal.Bins {
				frugal.Bins[b].Price = bin.Uses[n]
			}
			enough := solve(t, frugal).Price

			p := kind.Problem(2, binpacktest.Bins())
			p.Headroom[n] = enough + enough/50
			if got := solve(t, p); got.Unplaced > 0 {
				t.Errorf("%s: with 2%% more %s than is enough, got %+v", kind.Name, n, got)
			}
			p.Headroom[n] = enough / 2
			solve(t, p)
		}
	}
}

// everyday returns the kinds that are quick to solve.
func everyday() []binpacktest.Kind {
	return slices.DeleteFunc(slices.Clone(binpacktest.Kinds), func(k binpacktest.Kind) bool { return strings.HasPrefix(k.Name, "largest") })
}

func TestTheSameProblemGetsTheSamePlan(t *testing.T) {
	for _, kind := range everyday() {
		p := kind.Problem(1, binpacktest.Bins())
		if diff := cmp.Diff(binpack.Solve(p), binpack.Solve(p)); diff != "" {
			t.Errorf("%s: %s", kind.Name, diff)
		}
		if !cmp.Equal(p, kind.Problem(1, binpacktest.Bins())) {
			t.Errorf("%s: the problem was changed", kind.Name)
		}
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, kind := range binpacktest.Kinds {
		b.Run(kind.Name, func(b *testing.B) {
			p := kind.Problem(1, binpacktest.Bins())
			b.ReportAllocs()
			for b.Loop() {
				binpack.Solve(p)
			}
		})
	}
}

func BenchmarkSolveWithTooLittleRoom(b *testing.B) {
	p := binpacktest.Kinds[len(binpacktest.Kinds)-1].Problem(1, binpacktest.Bins())
	p.Headroom[resources.Nodes] = 1000
	b.ReportAllocs()
	for b.Loop() {
		binpack.Solve(p)
	}
}
