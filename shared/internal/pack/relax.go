package pack

import (
	"slices"
)

var (
	tolerance = 1e-3
	poolKeep  = 0.02
	stall     = 1e-4
	restBelow = 0.05
)

// relaxation is the linear program that finishes a layout with fractions of
// machines. It has a row for each limit, then one for each shape that is left.
type relaxation struct {
	*model
	*simplex
	layout    *layout
	surcharge float64
	rows      []int // by shape
	slacks    []*column
	pool      []*column
}

// relax starts from the patterns in seeds, cut down to what l has left.
func (m *model) relax(l *layout, surcharge float64, seeds []pattern) *relaxation {
	x := &relaxation{model: m, layout: l, surcharge: surcharge, rows: make([]int, len(m.shapes))}
	var units []*column
	var rhs []float64
	for row := range l.room {
		units, rhs = append(units, &column{entries: []entry{{row, 1}}}), append(rhs, 1)
	}
	x.slacks = slices.Clone(units)
	// A replica left out costs more than any way of placing it.
	penalty := 100 * (m.kinds[len(m.kinds)-1].price + surcharge)
	for s, n := range l.left {
		if n > 0 {
			row := len(units)
			x.rows[s] = row
			out := &column{cost: penalty, entries: []entry{{row, 1}}}
			units, rhs = append(units, out), append(rhs, float64(n))
			x.slacks = append(x.slacks, out, &column{entries: []entry{{row, -1}}})
		}
	}
	x.simplex = newSimplex(units, rhs)
	for s, n := range l.left {
		if n > 0 {
			x.offer(x.alone(s))
		}
	}
	for _, c := range x.pool {
		x.work += x.enter(c)
	}
	for _, p := range seeds {
		x.offer(p.within(l.left))
	}
	return x
}

// alone returns the cheapest pattern for a shape on its own.
func (x *relaxation) alone(s int) pattern {
	var best *kind
	var count int
	for _, k := range x.kinds {
		n := k.holds.holds(x.shapes[s].size, x.layout.left[s])
		if n > 0 && x.layout.room.covers(k.uses) && (best == nil || (k.price+x.surcharge)/float64(n) < (best.price+x.surcharge)/float64(count)) {
			best, count = k, n
		}
	}
	x.work += 10 * len(x.kinds)
	if best == nil {
		return pattern{}
	}
	return pattern{best, []part{{s, count}}}
}

// offer adds p to the pool, if it carries anything and there is room for it.
func (x *relaxation) offer(p pattern) {
	if len(p.parts) > 0 && x.layout.room.covers(p.kind.uses) {
		x.pool = append(x.pool, x.column(p))
	}
}

func (x *relaxation) column(p pattern) *column {
	c := &column{cost: p.kind.price + x.surcharge, pattern: p, entries: make([]entry, 0, len(p.kind.uses)+len(p.parts))}
	for row, use := range p.kind.uses {
		if use > 0 {
			c.entries = append(c.entries, entry{row, float64(use) / float64(x.layout.room[row])})
		}
	}
	for _, q := range p.parts {
		c.entries = append(c.entries, entry{x.rows[q.shape], float64(q.count)})
	}
	return c
}

// optimise generates patterns until they stop helping or the work is done.
func (x *relaxation) optimise(work int) {
	deadline := x.work + work
	x.pivot(deadline)
	rest := make([]int, len(x.kinds))
	values := make([]float64, len(x.shapes))
	f := x.newFiller(x.layout.left)
	for everyKind := true; ; {
		for s, n := range x.layout.left {
			if n > 0 {
				values[s] = x.duals[x.rows[s]]
			}
		}
		x.pool = slices.DeleteFunc(x.pool, func(c *column) bool { return x.gain(c) < -poolKeep*c.cost })
		found := false
		for i, k := range x.kinds {
			if rest[i]--; rest[i] >= 0 && !everyKind || !x.layout.room.covers(k.uses) {
				continue
			}
			c := x.column(f.fill(k, values))
			if gain := x.gain(c) / c.cost; gain > tolerance {
				x.pool, found = append(x.pool, c), true
			} else {
				rest[i] = int(min(-gain*200, 30))
			}
		}
		x.pivot(max(deadline, x.work+work/4))
		if x.work > deadline || everyKind && !found {
			return
		}
		everyKind = !found
	}
}

// pivot finds the best mix of the patterns in the pool.
func (x *relaxation) pivot(deadline int) {
	for x.work < deadline {
		var best *column
		most := tolerance
		for _, c := range x.pool {
			if gain := x.gain(c); gain > most*c.cost {
				best, most = c, gain/c.cost
			}
			x.work += len(c.entries) + 4
		}
		for _, c := range x.slacks {
			if x.gain(c) > 1e-4*x.kinds[0].price {
				best = c
				break
			}
		}
		if best == nil {
			return
		}
		x.work += 4*len(x.slacks) + x.enter(best)
	}
}

func (x *relaxation) patterns() []pattern {
	var all []pattern
	for _, c := range x.pool {
		all = append(all, c.pattern)
	}
	return all
}
