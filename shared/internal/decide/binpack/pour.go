package binpack

import "slices"

// pourer makes layouts quickly, by taking the machine that carries the most
// worth for its cost, again and again. A replica is worth the resources it
// takes, which is close to the truth when it is small beside the machines.
type pourer struct {
	*model
	// premium corrects the worth of each shape by what it cost to place before.
	// Shapes that were left for wasteful machines are then taken sooner.
	premium []float64
	poured  int
}

func (m *model) newPourer() *pourer {
	return &pourer{model: m, premium: slices.Repeat([]float64{1}, len(m.shapes))}
}

// pour returns a finished copy of l.
func (p *pourer) pour(l *layout) *layout {
	l = l.clone()
	f := p.newFiller(l.left)
	// A kind's yield is the worth of its last load over that of all it holds. It starts high, so that each is tried.
	yields := slices.Repeat([]float64{10}, len(p.kinds))
	paid, placed := make([]float64, len(p.shapes)), make([]float64, len(p.shapes))
	var market market
	for stale := l.unplaced; l.unplaced > 0; {
		if l.unplaced <= stale {
			market, stale = p.market(l), l.unplaced*15/16
			for s, shape := range p.shapes {
				f.worth[s] = p.premium[s] * shape.size.worth(market.rates)
			}
		}
		best, bargain := p.next(l, f, market, yields)
		if bargain == 0 {
			break
		}
		n := l.allows(best, l.unplaced)
		l.add(best, n)
		for _, q := range best.parts {
			paid[q.shape] += float64(n*q.count) / bargain
			placed[q.shape] += float64(n * q.count)
		}
	}
	p.correct(paid, placed)
	p.topUp(l)
	return l
}

// correct moves each premium towards what its replicas paid, in steps that shrink so that the premiums settle.
func (p *pourer) correct(paid, placed []float64) {
	step := 8 / float64(8+p.poured)
	for s := range placed {
		if placed[s] > 0 {
			p.premium[s] *= 1 + float64(step*(min(paid[s]/placed[s], 2)-1))
		}
	}
	p.poured++
}

// next returns the pattern with the most worth for its cost, and that ratio.
// Yields seldom rise as replicas run out, so few kinds need loading afresh.
func (p *pourer) next(l *layout, f *filler, market market, yields []float64) (best pattern, bargain float64) {
	open := l.open()
	for {
		top, hope := -1, bargain*(1+tolerance)
		for i, k := range p.kinds {
			if h := market.bargains[i] * yields[i]; h > hope && k != best.kind && l.room.covers(k.uses) {
				top, hope = i, h
			}
		}
		if p.work += 5 * len(p.kinds); top < 0 {
			return best, bargain
		}
		load, worth := f.fill(p.kinds[top], open), 0.0
		for _, q := range load.parts {
			worth += float64(f.worth[q.shape] * float64(q.count))
		}
		yields[top] = worth / load.kind.holds.worth(market.rates)
		if b := market.bargains[top] * yields[top]; b > bargain {
			best, bargain = load, b
		}
	}
}

// topUp puts replicas for which the limits leave no machine into the gaps of the others.
func (m *model) topUp(l *layout) {
	for _, s := range l.open() {
		for _, r := range slices.Clone(l.runs) {
			free := slices.Clone(r.kind.holds)
			for _, q := range r.parts {
				free.add(m.shapes[q.shape].size, -q.count)
			}
			m.work += 50 + 5*len(r.parts)
			for range r.count {
				n := free.holds(m.shapes[s].size, l.left[s])
				if n == 0 {
					break
				}
				l.add(r.pattern, -1)
				l.add(r.with(part{s, n}), 1)
			}
		}
	}
}
