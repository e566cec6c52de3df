package binpack

import (
	"cmp"
	"math"
	"slices"
)

// branchAndBound places a few machines' worth of replicas by trying sets of machines,
// and then ways to load each set. Given enough steps, it finds the best.
type branchAndBound struct {
	*model
	base     *solution
	load     []part // the largest shape first
	deadline int

	// By bin type: the most that it or a cheaper bin type holds of each resource, and their lowest price for a unit.
	most, rate [][]float64

	set        []*binType // the most expensive first
	short      []float64  // by resource: what the load needs beyond what the set holds
	room       amounts
	upperBound float64
	best       []pattern
}

// repack searches for better ways to place what is on the last n machines of l, with what l leaves out if it can.
func (m *model) repack(l *solution, n int, c *incumbents) {
	base := l.clone()
	for range min(n, l.machines) {
		base.add(base.runs[len(base.runs)-1].pattern, -1)
	}
	m.branchAndBound(base, base.parts(), n+2, c)
	if l.unplaced > 0 && c.cheapest().unplaced == l.unplaced {
		var placed []part
		for s, left := range base.left {
			if left > l.left[s] {
				placed = append(placed, part{s, left - l.left[s]})
			}
		}
		m.branchAndBound(base, placed, n+2, c)
	}
}

// branchAndBound adds base as an incumbent with load placed on 1, 2, and so on up to the given number of machines.
func (m *model) branchAndBound(base *solution, load []part, machines int, c *incumbents) {
	s := &branchAndBound{model: m, base: base, load: load, deadline: m.steps + branchSteps, room: slices.Clone(base.room)}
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
	for _, k := range m.binTypes {
		for d, holds := range k.holds {
			most[d], rate[d] = max(most[d], float64(holds)), min(rate[d], k.price/float64(holds))
		}
		s.most, s.rate = append(s.most, slices.Clone(most)), append(s.rate, slices.Clone(rate))
	}

	for n := 1; n <= machines; n++ {
		s.best, s.upperBound = nil, c.upperBound(base, unplaced, n)
		s.branch(n, len(m.binTypes)-1, 0)
		if s.best != nil {
			l := base.clone()
			for _, p := range s.best {
				l.add(p, 1)
			}
			c.add(l)
		}
	}
}

// branch adds n more machines to the set, of bin types up to last, in every way that could cost less than the upper bound.
func (s *branchAndBound) branch(n, last int, price float64) {
	if n == 0 {
		if loaded := s.backtrack(); loaded != nil {
			s.best, s.upperBound = loaded, price
		}
		return
	}
	for i, k := range s.binTypes[:last+1] {
		s.steps += 12
		if price+k.price >= s.upperBound || s.steps > s.deadline {
			return
		}
		if s.withinBound(i, n-1, s.upperBound-price-k.price) && s.room.covers(k.uses) {
			s.take(k, 1)
			s.set = append(s.set, k)
			s.branch(n-1, i, price+k.price)
			s.set = s.set[:len(s.set)-1]
			s.take(k, -1)
		}
	}
}

// withinBound reports whether bin type i, and n more machines that are no more expensive, could make up what is short within the budget.
func (s *branchAndBound) withinBound(i, n int, budget float64) bool {
	for d, holds := range s.binTypes[i].holds {
		if short := s.short[d] - float64(holds); short > float64(n)*s.most[i][d] || short*s.rate[i][d] >= budget {
			return false
		}
	}
	return true
}

func (s *branchAndBound) take(k *binType, n int) {
	s.room.add(k.uses, -n)
	for d, holds := range k.holds {
		s.short[d] -= float64(holds * int64(n))
	}
}
