package binpack

import "slices"

// dive makes layouts by turns: it solves the relaxation, keeps some whole
// machines of it, and goes on with what is left. After each turn it pours the
// rest, so there is always an answer when the work runs out.
func (p *pourer) dive(seeds []pattern, deadline int, c *contest) {
	l := p.emptyLayout()
	for l.unplaced > 0 {
		x := p.relax(l, seeds)
		x.generate(p.work + (deadline-p.work)/3)
		if !x.round() {
			return
		}
		finished := p.pour(l)
		c.enter(finished)
		if p.work > deadline {
			return
		}
		seeds = slices.Concat(x.patterns(), finished.patterns())
	}
}

// round adds the solution's whole machines to the layout. If they are few it
// rounds up the patterns that come nearest. It reports whether it added any.
func (x *relaxation) round() bool {
	const nearly = 1e-6
	l, mix := x.layout, x.mix()
	before, enough := l.machines, l.price
	for _, p := range mix {
		enough += float64(bite * p.kind.price * p.count)
	}
	for _, p := range mix {
		whole := int(p.count + nearly)
		if whole == 0 && l.price > enough {
			break
		}
		l.add(p.pattern, l.allows(p.pattern, max(whole, 1)))
	}
	return l.machines > before
}
