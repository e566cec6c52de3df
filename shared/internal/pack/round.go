package pack

import (
	"cmp"
	"slices"
)

var (
	roundWork = 300_000
	bite      = 0.25
)

// dive finishes l by turns: it solves the relaxation, keeps some whole machines of it, and goes on with what is left.
func (m *model) dive(l *layout, surcharge float64) {
	var seeds []pattern
	for l.unplaced > 0 {
		x := m.relax(l, surcharge, seeds)
		x.optimise(roundWork * len(x.basis))
		if !x.round() {
			return
		}
		seeds = x.patterns()
	}
}

// round adds whole machines to the layout, and reports whether it could.
func (x *relaxation) round() bool {
	type use struct {
		pattern
		level float64
	}
	var uses []use
	total := 0.0
	for r, c := range x.basis {
		if c.pattern.kind != nil && x.levels[r] > 1e-9 {
			uses = append(uses, use{c.pattern, x.levels[r]})
			total += float64(c.pattern.kind.price * x.levels[r])
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return cmp.Compare(b.level, a.level) })
	l := x.layout
	before := l.price
	for _, u := range uses {
		if u.level < 1-1e-6 && l.price-before > bite*total {
			break
		}
		if n := l.allows(u.pattern, max(1, int(u.level+1e-6))); n > 0 {
			l.add(u.pattern, n)
		}
	}
	return l.price > before
}
