package binpacktest

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Optimum returns the lowest price of placing every replica, whatever the limits.
// Its time grows with the square of the product of the counts.
func Optimum(p binpack.Problem) int64 {
	const impossible = 1 << 50
	bins := undominated(p)
	// A set of replicas is a number with one digit for each item.
	strides := []int{1}
	for i, item := range p.Items {
		strides = append(strides, strides[i]*(item.Count+1))
	}
	least := make([]int64, strides[len(p.Items)])
	for set := 1; set < len(least); set++ {
		var load resources.Vector
		for i, item := range p.Items {
			load = load.Plus(item.Size.Times(set % strides[i+1] / strides[i]))
		}
		least[set] = impossible
		if b := slices.IndexFunc(bins, func(bin binpack.Bin) bool { return fits(load, bin.Holds) }); b >= 0 {
			least[set] = bins[b].Price
		}
		var split func(i, part int)
		split = func(i, part int) {
			if i == len(p.Items) {
				least[set] = min(least[set], least[part]+least[set-part])
				return
			}
			for n := range set%strides[i+1]/strides[i] + 1 {
				split(i+1, part+n*strides[i])
			}
		}
		split(0, 0)
	}
	return least[len(least)-1]
}

// Plans calls visit with the summary of every plan within Room, those that
// leave replicas out included. It is for a handful of replicas and bins.
func Plans(p binpack.Problem, visit func(Summary)) {
	var replicas []resources.Vector
	for _, item := range p.Items {
		replicas = append(replicas, slices.Repeat([]resources.Vector{item.Size}, item.Count)...)
	}
	var place func(replicas, free []resources.Vector, room resources.Vector, sum Summary)
	place = func(replicas, free []resources.Vector, room resources.Vector, sum Summary) {
		if len(replicas) == 0 {
			visit(sum)
			return
		}
		size, rest := replicas[0], replicas[1:]
		for i, space := range free {
			if fits(size, space) {
				free[i] = space.Minus(size)
				place(rest, free, room, sum)
				free[i] = space
			}
		}
		for _, bin := range p.Bins {
			if fits(size, bin.Holds) && fits(bin.Uses, room) {
				more := Summary{Price: sum.Price + bin.Price, Machines: sum.Machines + 1, Unplaced: sum.Unplaced}
				place(rest, append(free, bin.Holds.Minus(size)), room.Minus(bin.Uses), more)
			}
		}
		sum.Unplaced++
		place(rest, free, room, sum)
	}
	place(replicas, nil, p.Headroom, Summary{})
}
