package binpacktest

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// LowerBound returns a price that no plan placing every replica can beat. Of the limits, it heeds only that on nodes.
func LowerBound(p binpack.Problem) float64 {
	var replicas int64
	for _, item := range p.Items {
		replicas += int64(item.Count)
	}
	// Charging a toll on each machine, and refunding it on all that are allowed, makes no plan cost more.
	bound := unlimitedBound(p)
	for toll := int64(100); toll < 1e9 && replicas > p.Headroom[resources.Nodes]; toll += toll / 2 {
		tolled := binpack.Problem{Items: p.Items, Bins: slices.Clone(p.Bins)}
		for b := range tolled.Bins {
			tolled.Bins[b].Price += toll * p.Bins[b].Uses[resources.Nodes]
		}
		next := unlimitedBound(tolled) - float64(toll)*float64(p.Headroom[resources.Nodes])
		if next <= bound {
			break
		}
		bound = next
	}
	return bound
}

// unlimitedBound gives each thing to be placed a worth. If no machine can carry
// more than r times its price in worth, every plan costs at least the total
// worth over r. A linear program finds good worths, but the bound does not rest on it.
func unlimitedBound(p binpack.Problem) float64 {
	bins := undominated(p)
	// First the things are resources, as though replicas could be poured.
	total := make([]float64, resources.Count)
	var counts []float64
	for _, item := range p.Items {
		counts = append(counts, float64(item.Count))
		for n, size := range item.Size {
			total[n] += float64(size) * float64(item.Count)
		}
	}
	bound := coverResources(total, bins)
	// Then they are replicas, unless there are too many sizes to search.
	if len(p.Items) > 40 {
		return bound
	}
	return max(bound, cover(counts, bins, func(bin binpack.Bin, worth []float64) ([]float64, float64) { return knapsack(p.Items, bin, worth) }))
}

// FractionalBound returns the price of the cheapest mix of bins, whole or not, that holds a total.
func FractionalBound(total resources.Vector, bins []binpack.Bin) float64 {
	amounts := make([]float64, resources.Count)
	for n, amount := range total {
		amounts[n] = float64(amount)
	}
	return coverResources(amounts, undominated(binpack.Problem{Items: []binpack.Item{{Size: total}}, Bins: bins}))
}

func coverResources(total []float64, bins []binpack.Bin) float64 {
	return cover(total, bins, func(bin binpack.Bin, worth []float64) ([]float64, float64) {
		load := make([]float64, resources.Count)
		for n := range load {
			load[n] = min(float64(bin.Holds[n]), total[n])
		}
		return load, dot(load, worth)
	})
}

func undominated(p binpack.Problem) []binpack.Bin {
	var kept []binpack.Bin
	for _, bin := range slices.SortedStableFunc(slices.Values(p.Bins), func(a, b binpack.Bin) int { return cmp.Compare(a.Price, b.Price) }) {
		for n := range bin.Holds {
			if !slices.ContainsFunc(p.Items, func(item binpack.Item) bool { return item.Size[n] > 0 }) {
				bin.Holds[n] = 0
			}
		}
		if !slices.ContainsFunc(kept, func(cheaper binpack.Bin) bool { return fits(bin.Holds, cheaper.Holds) }) {
			kept = append(kept, bin)
		}
	}
	return kept
}

// cover bounds the price of meeting demand. For a bin, best returns a good load, and a worth that no load exceeds.
func cover(demand []float64, bins []binpack.Bin, best func(binpack.Bin, []float64) ([]float64, float64)) float64 {
	// A simplex tableau. Each row is the inverse's, then the level; the last holds the worths.
	n := len(demand)
	rows := make([][]float64, n+1)
	for r := range rows {
		rows[r] = make([]float64, n+1)
	}
	for r := range n {
		rows[r][r], rows[r][n], rows[n][r] = 1, demand[r], float64(bins[len(bins)-1].Price)
	}
	enter := func(load []float64, price float64) bool {
		if dot(load, rows[n]) <= price*1.0001 {
			return false
		}
		out := -1
		for r := range n {
			if step := dot(load, rows[r]); step > 1e-9 && (out < 0 || rows[r][n]/step < rows[out][n]/dot(load, rows[out])) {
				out = r
			}
		}
		if out < 0 {
			return false
		}
		pivot, step := slices.Clone(rows[out]), dot(load, rows[out])
		for r, row := range rows {
			times := dot(load, row)
			switch r {
			case out:
				times--
			case n:
				times -= price
			}
			for i := range row {
				row[i] -= times / step * pivot[i]
			}
		}
		return true
	}

	bound := 0.0
	var loads [][]float64
	var prices []float64
	for r := range n {
		surplus := make([]float64, n)
		surplus[r] = -1
		loads, prices = append(loads, surplus), append(prices, 1e-12)
	}
	for range 300 {
		worth, ratio := make([]float64, n), 0.0
		for r := range n {
			worth[r] = max(rows[n][r], 0)
		}
		for _, bin := range bins {
			load, most := best(bin, worth)
			ratio = max(ratio, most/float64(bin.Price))
			if dot(load, worth) > float64(bin.Price) {
				loads, prices = append(loads, load), append(prices, float64(bin.Price))
			}
		}
		bound = max(bound, dot(demand, worth)/ratio)
		for pass := range 50 {
			moved := false
			for i, load := range loads {
				moved = enter(load, prices[i]) || moved
			}
			if !moved && pass == 0 {
				return bound
			} else if !moved {
				break
			}
		}
	}
	return bound
}

// knapsack searches the loads of a bin by branch and bound. Where it stops short, the branch's bound stands in.
func knapsack(items []binpack.Item, bin binpack.Bin, worth []float64) (best []float64, most float64) {
	// Any weighted sum of the constraints is a relaxation. Try for the tightest.
	var order []int
	var weights [resources.Count]float64
	space := make([]float64, len(items))
	for i, item := range items {
		if worth[i] > 0 && fits(item.Size, bin.Holds) {
			order = append(order, i)
		}
	}
	weigh := func(v resources.Vector) (sum float64) {
		for n, w := range weights {
			sum += w * float64(v[n])
		}
		return sum
	}
	pour := func(order []int, free resources.Vector) (sum float64) {
		room := weigh(free)
		for _, i := range order {
			n := min(float64(copies(items[i], free)), room/space[i])
			sum, room = sum+n*worth[i], room-n*space[i]
			if room <= 0 {
				break
			}
		}
		return sum
	}
	try := func(w [resources.Count]float64) float64 {
		weights = w
		for _, i := range order {
			space[i] = weigh(items[i].Size)
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(worth[b]/space[b], worth[a]/space[a]) })
		return pour(order, bin.Holds)
	}
	for n, holds := range bin.Holds {
		if holds > 0 {
			weights[n] = 1 / float64(holds)
		}
	}
	tightest, least := weights, try(weights)
	for _, factor := range []float64{0.01, 0.1, 0.3, 0.3, 0.6, 1.6, 0.8, 1.25, 0.9, 1.1} {
		for n := range weights {
			if w := tightest; w[n] > 0 {
				w[n] *= factor
				if sum := try(w); sum < least {
					tightest, least = w, sum
				}
			}
		}
	}
	try(tightest)

	best = make([]float64, len(items))
	load, found, steps := make([]float64, len(items)), 0.0, 4000
	var branch func(order []int, free resources.Vector, sum float64)
	branch = func(order []int, free resources.Vector, sum float64) {
		if sum > found {
			found = sum
			copy(best, load)
		}
		limit := sum + pour(order, free)
		steps--
		if steps < 0 || len(order) == 0 || limit <= 1.0005*max(found, float64(bin.Price)) {
			most = max(most, limit)
			return
		}
		i := order[0]
		for n := copies(items[i], free); n >= 0; n-- {
			load[i] = float64(n)
			branch(order[1:], free.Minus(items[i].Size.Times(n)), sum+load[i]*worth[i])
		}
	}
	branch(order, bin.Holds, 0)
	return best, most
}

func copies(item binpack.Item, free resources.Vector) int {
	n, _ := free.Holds(item.Size)
	return min(n, item.Count)
}

func dot(a, b []float64) (sum float64) {
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}
