package binpack

import (
	"cmp"
	"slices"
)

// relaxation is the linear program that finishes a solution with fractions of
// machines. It has a row for each limit, then one for each shape that is left.
type relaxation struct {
	*model
	*simplex
	partial *solution
	open    []int // the shapes that are left
	rows    []int // by shape
	// slacks stand for unused room, replicas left out, and places to spare.
	slacks []*column
	pool   []*column
}

// relax finds the best mix of the seeds, cut down to what l has left, and of machines that carry one shape.
func (m *model) relax(l *solution, seeds []pattern) *relaxation {
	x := &relaxation{model: m, partial: l, open: l.open(), rows: make([]int, len(m.shapes))}
	var units []*column
	var rhs []float64
	for row := range l.room {
		units, rhs = append(units, &column{entries: []entry{{row, 1}}}), append(rhs, 1-headroomReserve)
	}
	x.slacks = slices.Clone(units)
	for _, s := range x.open {
		row := len(units)
		leftOut, spare := &column{cost: m.penalty, entries: []entry{{row, 1}}}, &column{entries: []entry{{row, -1}}}
		units, rhs = append(units, leftOut), append(rhs, float64(l.left[s]))
		x.rows[s], x.slacks = row, append(x.slacks, leftOut, spare)
	}
	x.simplex = newSimplex(units, rhs)

	for _, p := range seeds {
		x.seed(p.within(l.left))
	}
	for _, s := range x.open {
		x.seed(x.alone(s))
	}
	x.pivot(3 * len(x.basis))
	return x
}

// alone returns the cheapest pattern for a shape on its own.
func (x *relaxation) alone(s int) (best pattern) {
	least := 0.0
	for _, k := range x.binTypes {
		if n := x.holdsAlone(k, s, x.partial.left[s]); n > 0 && x.partial.room.covers(k.uses) {
			if each := k.cost / float64(n); best.binType == nil || each < least {
				best, least = pattern{k, []part{{s, n}}}, each
			}
		}
	}
	x.steps += 20 * len(x.binTypes)
	return best
}

func (x *relaxation) seed(p pattern) {
	if len(p.parts) == 0 || !x.partial.room.covers(p.binType.uses) {
		return
	}
	c := x.column(p)
	x.pool = append(x.pool, c)
	if x.gain(c) > tolerance*c.cost {
		x.steps += x.enter(c)
	}
}

func (x *relaxation) column(p pattern) *column {
	c := &column{cost: p.binType.cost, pattern: p, entries: make([]entry, 0, len(p.binType.uses)+len(p.parts))}
	for row, use := range p.binType.uses {
		if use > 0 {
			c.entries = append(c.entries, entry{row, float64(use) / float64(x.partial.room[row])})
		}
	}
	for _, q := range p.parts {
		c.entries = append(c.entries, entry{x.rows[q.shape], float64(q.count)})
	}
	return c
}

// generate adds patterns until none helps, or the steps reach the deadline.
func (x *relaxation) generate(deadline int) {
	f := x.newKnapsack(x.partial.left)
	try := func(k *binType) bool {
		if k == nil || !x.partial.room.covers(k.uses) {
			return false
		}
		for _, s := range x.open {
			f.value[s] = x.duals[x.rows[s]]
		}
		c := x.column(f.solve(k, x.open))
		if x.gain(c) <= tolerance*c.cost {
			return false
		}
		x.pool = append(x.pool, c)
		x.pivot(len(x.basis))
		return true
	}
	// Every bin type has its turn, in an order that mixes small with large, but those in use are likelier to help.
	const stride = 7919 // a prime
	for idle := 0; idle < 2*len(x.binTypes) && x.steps < deadline; x.turn++ {
		other := try(x.binTypes[x.turn*stride%len(x.binTypes)])
		if used := try(x.basis[x.turn%len(x.basis)].pattern.binType); used || other {
			idle = 0
		} else {
			idle++
		}
		x.prune()
	}
}

// prune drops the least promising patterns once the pool is slow to scan.
func (x *relaxation) prune() {
	if len(x.pool) > 4*len(x.basis) {
		for _, c := range x.pool {
			c.gainPerCost = x.gain(c) / c.cost
		}
		slices.SortStableFunc(x.pool, func(a, b *column) int { return cmp.Compare(b.gainPerCost, a.gainPerCost) })
		x.pool = x.pool[:2*len(x.basis)]
	}
}

// pivot moves towards the best mix of the pool, in at most the given number of steps.
func (x *relaxation) pivot(steps int) {
	for range steps {
		c := x.entering()
		if c == nil {
			return
		}
		x.steps += x.enter(c)
	}
}

func (x *relaxation) entering() (best *column) {
	x.steps += 4 * len(x.slacks)
	for _, c := range x.slacks {
		if x.gain(c) > x.epsilon() {
			return c
		}
	}
	most := tolerance
	for _, c := range x.pool {
		if gain := x.gain(c); gain > most*c.cost {
			best, most = c, gain/c.cost
		}
		x.steps += 6 + len(c.entries)
	}
	return best
}

// portion is a number of machines that need not be whole.
type portion struct {
	pattern
	count float64
}

// mix returns the solution, the most used pattern first.
func (x *relaxation) mix() []portion {
	var mix []portion
	for r, c := range x.basis {
		if c.pattern.binType != nil && x.levels[r] > 0 {
			mix = append(mix, portion{c.pattern, x.levels[r]})
		}
	}
	slices.SortStableFunc(mix, func(a, b portion) int { return cmp.Compare(b.count, a.count) })
	return mix
}

// patterns returns seeds for a like problem: those in use, then those of the pool that came within 5% of it.
func (x *relaxation) patterns() []pattern {
	var all []pattern
	for _, p := range x.mix() {
		all = append(all, p.pattern)
	}
	for _, c := range x.pool {
		if !slices.Contains(x.basis, c) && x.gain(c) > -0.05*c.cost {
			all = append(all, c.pattern)
		}
	}
	return all
}
