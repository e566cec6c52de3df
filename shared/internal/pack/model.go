package pack

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/resources"
)

// amounts is a resources.Vector cut down to the resources that matter to one problem.
type amounts []int64

// holds returns how many of each fit in a, up to most.
func (a amounts) holds(each amounts, most int) int {
	for d, size := range each {
		if size > a[d] {
			return 0
		}
	}
	for d, size := range each {
		if size > 0 {
			most = int(min(int64(most), a[d]/size))
		}
	}
	return most
}

func (a amounts) covers(b amounts) bool {
	for d, size := range b {
		if size > a[d] {
			return false
		}
	}
	return true
}

func (a amounts) add(each amounts, times int) {
	for d, size := range each {
		a[d] += size * int64(times)
	}
}

// shape is all the items of one size.
type shape struct {
	size  amounts
	items []Replicas
}

// kind is a bin that is worth considering.
type kind struct {
	bin         int
	price       float64
	holds, uses amounts
}

// model is a Problem without what cannot affect the answer.
type model struct {
	shapes []shape
	kinds  []*kind // cheapest first
	demand []int   // by shape
	room   amounts
	// work counts the steps taken so far, each of about a nanosecond.
	work int
}

func newModel(p Problem) *model {
	var bins []int
	for b := range p.Bins {
		if n, _ := p.Room.Holds(p.Bins[b].Uses); n > 0 {
			bins = append(bins, b)
		}
	}
	slices.SortFunc(bins, func(a, b int) int { return cmp.Or(cmp.Compare(p.Bins[a].Price, p.Bins[b].Price), a-b) })

	m := &model{}
	var sizes []resources.Vector
	var total resources.Vector
	replicas := 0
	for i, item := range p.Items {
		if item.Count <= 0 || !slices.ContainsFunc(bins, func(b int) bool { n, _ := p.Bins[b].Holds.Holds(item.Size); return n > 0 }) {
			continue
		}
		s := slices.Index(sizes, item.Size)
		if s < 0 {
			s, sizes = len(sizes), append(sizes, item.Size)
			m.shapes, m.demand = append(m.shapes, shape{}), append(m.demand, 0)
		}
		m.shapes[s].items = append(m.shapes[s].items, Replicas{i, item.Count})
		m.demand[s] += item.Count
		replicas += item.Count
		for n, size := range item.Size {
			total[n] += min(size, (resources.Unlimited-total[n])/int64(item.Count)) * int64(item.Count)
		}
	}

	// A limit matters only if a machine for each replica could exceed it.
	var asked, limited []resources.Name
	for n := range resources.Count {
		if total[n] > 0 {
			asked = append(asked, n)
		}
		if slices.ContainsFunc(bins, func(b int) bool { use := p.Bins[b].Uses[n]; return use > 0 && p.Room[n]/use < int64(replicas) }) {
			limited = append(limited, n)
		}
	}
	m.room = pick(&p.Room, limited)
	for s := range sizes {
		m.shapes[s].size = pick(&sizes[s], asked)
	}
	for _, b := range bins {
		bin := &p.Bins[b]
		k := kind{bin: b, price: float64(bin.Price), holds: pick(&bin.Holds, asked), uses: pick(&bin.Uses, limited)}
		for d, n := range asked {
			k.holds[d] = min(k.holds[d], total[n])
		}
		m.consider(k)
	}
	return m
}

// consider keeps k unless it holds nothing, or a kind that is no dearer is as good in every way.
func (m *model) consider(k kind) {
	for _, cheaper := range slices.Backward(m.kinds) {
		if cheaper.holds.covers(k.holds) && k.uses.covers(cheaper.uses) {
			return
		}
	}
	if slices.ContainsFunc(m.shapes, func(s shape) bool { return k.holds.covers(s.size) }) {
		m.kinds = append(m.kinds, new(k))
	}
}

func pick(v *resources.Vector, names []resources.Name) amounts {
	a := make(amounts, len(names))
	for d, n := range names {
		a[d] = max(v[n], 0)
	}
	return a
}
