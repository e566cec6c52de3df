package binpack

import (
	"cmp"
	"math"
	"slices"
)

// search places a few machines' worth of replicas by trying sets of machines,
// and then ways to load each set. Given the work, it finds the best.
type search struct {
	*model
	base     *layout
	load     []part // the largest shape first
	deadline int

	// By kind: the most that it or a cheaper kind holds of each resource, and their lowest price for a unit.
	most, rate [][]float64

	set     []*kind   // the dearest first
	short   []float64 // by resource: what the load needs beyond what the set holds
	room    amounts
	ceiling float64
	best    []pattern
}

// repack searches for better ways to place what is on the last n machines of l, with what l leaves out if it can.
func (m *model) repack(l *layout, n int, c *contest) {
	base := l.clone()
	for range min(n, l.machines) {
		base.add(base.runs[len(base.runs)-1].pattern, -1)
	}
	m.search(base, base.parts(), n+2, c)
	if l.unplaced > 0 && c.cheapest().unplaced == l.unplaced {
		var placed []part
		for s, left := range base.left {
			if left > l.left[s] {
				placed = append(placed, part{s, left - l.left[s]})
			}
		}
		m.search(base, placed, n+2, c)
	}
}

// search enters base in the contest with load placed on 1, 2, and so on up to the given number of machines.
func (m *model) search(base *layout, load []part, machines int, c *contest) {
	s := &search{model: m, base: base, load: load, deadline: m.work + searchWork, room: slices.Clone(base.room)}
	s.short = m.total(load)
	unplaced := base.unplaced
	for _, q := range load {
		unplaced -= q.count
	}
	bulk := func(q part) (share float64) {
		for d, size := range m.shapes[q.shape].size {
			share += float64(size) / (s.short[d] + 1)
		}
		return share
	}
	slices.SortStableFunc(load, func(a, b part) int { return cmp.Compare(bulk(b), bulk(a)) })

	most, rate := make([]float64, len(s.short)), slices.Repeat([]float64{math.MaxFloat32}, len(s.short))
	for _, k := range m.kinds {
		for d, holds := range k.holds {
			most[d], rate[d] = max(most[d], float64(holds)), min(rate[d], k.price/float64(holds))
		}
		s.most, s.rate = append(s.most, slices.Clone(most)), append(s.rate, slices.Clone(rate))
	}

	for n := 1; n <= machines; n++ {
		s.best, s.ceiling = nil, c.ceiling(base, unplaced, n)
		s.choose(n, len(m.kinds)-1, 0)
		if s.best != nil {
			l := base.clone()
			for _, p := range s.best {
				l.add(p, 1)
			}
			c.enter(l)
		}
	}
}

// choose adds n more machines to the set, of kinds up to last, in every way that could cost less than the ceiling.
func (s *search) choose(n, last int, price float64) {
	if n == 0 {
		if loaded := s.stow(); loaded != nil {
			s.best, s.ceiling = loaded, price
		}
		return
	}
	for i, k := range s.kinds[:last+1] {
		if s.work += 12; price+k.price >= s.ceiling || s.work > s.deadline {
			return
		}
		if s.promising(i, n-1, s.ceiling-price-k.price) && s.room.covers(k.uses) {
			s.take(k, 1)
			s.set = append(s.set, k)
			s.choose(n-1, i, price+k.price)
			s.set = s.set[:len(s.set)-1]
			s.take(k, -1)
		}
	}
}

// promising reports whether kind i, and n more machines that are no dearer, could make up what is short for the money.
func (s *search) promising(i, n int, money float64) bool {
	for d, holds := range s.kinds[i].holds {
		if short := s.short[d] - float64(holds); short > float64(n)*s.most[i][d] || short*s.rate[i][d] >= money {
			return false
		}
	}
	return true
}

func (s *search) take(k *kind, n int) {
	s.room.add(k.uses, -n)
	for d, holds := range k.holds {
		s.short[d] -= float64(holds * int64(n))
	}
}
