package binpack

import "slices"

// greedy makes solutions quickly, by taking the machine that carries the most
// value for its cost, again and again. A replica is valued at the resources it
// takes, which is close to the truth when it is small beside the machines.
type greedy struct {
	*model
	// valueCorrection corrects the value of each shape by what it cost to place before.
	// Shapes that were left for wasteful machines are then taken sooner.
	valueCorrection []float64
	rounds          int
}

func (m *model) newGreedy() *greedy {
	return &greedy{model: m, valueCorrection: slices.Repeat([]float64{1}, len(m.shapes))}
}

// complete returns a finished copy of l.
func (p *greedy) complete(l *solution) *solution {
	l = l.clone()
	f := p.newKnapsack(l.left)
	// A bin type's yield is the value of its last load over that of all it holds. It starts high, so that each is tried.
	yields := slices.Repeat([]float64{10}, len(p.binTypes))
	paid, placed := make([]float64, len(p.shapes)), make([]float64, len(p.shapes))
	var prices dualPrices
	for stale := l.unplaced; l.unplaced > 0; {
		if l.unplaced <= stale {
			prices, stale = p.dualPrices(l), l.unplaced*15/16
			for s, shape := range p.shapes {
				f.value[s] = p.valueCorrection[s] * shape.size.value(prices.rates)
			}
		}
		best, ratio := p.next(l, f, prices, yields)
		if ratio == 0 {
			break
		}
		n := l.allows(best, l.unplaced)
		l.add(best, n)
		for _, q := range best.parts {
			paid[q.shape] += float64(n*q.count) / ratio
			placed[q.shape] += float64(n * q.count)
		}
	}
	p.correct(paid, placed)
	p.topUp(l)
	return l
}

// correct moves each correction towards what its replicas paid, in steps that shrink so that the corrections settle.
func (p *greedy) correct(paid, placed []float64) {
	step := 8 / float64(8+p.rounds)
	for s := range placed {
		if placed[s] > 0 {
			p.valueCorrection[s] *= 1 + float64(step*(min(paid[s]/placed[s], 2)-1))
		}
	}
	p.rounds++
}

// next returns the pattern with the most value for its cost, and that ratio.
// Yields seldom rise as replicas run out, so few bin types need loading afresh.
func (p *greedy) next(l *solution, f *knapsack, prices dualPrices, yields []float64) (best pattern, ratio float64) {
	open := l.open()
	for {
		top, estimate := -1, ratio*(1+tolerance)
		for i, k := range p.binTypes {
			if h := prices.valuePerCost[i] * yields[i]; h > estimate && k != best.binType && l.room.covers(k.uses) {
				top, estimate = i, h
			}
		}
		p.steps += 5 * len(p.binTypes)
		if top < 0 {
			return best, ratio
		}
		load, value := f.solve(p.binTypes[top], open), 0.0
		for _, q := range load.parts {
			value += float64(f.value[q.shape] * float64(q.count))
		}
		yields[top] = value / load.binType.holds.value(prices.rates)
		if b := prices.valuePerCost[top] * yields[top]; b > ratio {
			best, ratio = load, b
		}
	}
}

// topUp puts replicas for which the limits leave no machine into the gaps of the others.
func (m *model) topUp(l *solution) {
	for _, s := range l.open() {
		for _, r := range slices.Clone(l.runs) {
			if !r.binType.accepts[s] {
				continue
			}
			free, usage := slices.Clone(r.binType.holds), make(capUsage, m.caps)
			for _, q := range r.parts {
				free.add(m.shapes[q.shape].size, -q.count)
				usage.add(&m.shapes[q.shape], q.count)
			}
			m.steps += 50 + 5*len(r.parts)
			for range r.count {
				n := free.holds(m.shapes[s].size, usage.allows(&m.shapes[s], l.left[s]))
				if n == 0 {
					break
				}
				l.add(r.pattern, -1)
				l.add(r.with(part{s, n}), 1)
			}
		}
	}
}
