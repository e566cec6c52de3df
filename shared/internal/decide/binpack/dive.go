package binpack

import "slices"

// divingHeuristic makes solutions by turns: it solves the relaxation, keeps some whole
// machines of it, and goes on with what is left. After each turn it places the
// rest greedily, so there is always an answer when the steps run out.
func (p *greedy) divingHeuristic(seeds []pattern, deadline int, c *incumbents) {
	l := p.emptySolution()
	for l.unplaced > 0 {
		x := p.relax(l, seeds)
		x.generate(p.steps + (deadline-p.steps)/3)
		if !x.round() {
			return
		}
		finished := p.complete(l)
		c.add(finished)
		if p.steps > deadline {
			return
		}
		seeds = slices.Concat(x.patterns(), finished.patterns())
	}
}

// round adds the solution's whole machines to the solution. If they are few it
// rounds up the patterns that come nearest. It reports whether it added any.
func (x *relaxation) round() bool {
	const nearly = 1e-6
	l, mix := x.partial, x.mix()
	before, enough := l.machines, l.price
	for _, p := range mix {
		enough += float64(roundUpFraction * p.binType.price * p.count)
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
