package binpack

// knapsack loads one machine with replicas of the greatest value. That is a
// knapsack in several dimensions, which it solves roughly and quickly.
type knapsack struct {
	*model
	// left and values are by shape, and belong to the caller.
	left  []int
	value []float64

	counts     []int // by shape
	free       amounts
	usage      capUsage
	rates      []float64 // by resource
	open, fits []int     // shapes
}

func (m *model) newKnapsack(left []int) *knapsack {
	return &knapsack{
		model: m, left: left, value: make([]float64, len(left)),
		counts: make([]int, len(left)), rates: make([]float64, len(m.shapes[0].size)), usage: make(capUsage, m.caps),
	}
}

// solve loads a machine of bin type k from the given shapes.
func (f *knapsack) solve(k *binType, shapes []int) pattern {
	f.free = append(f.free[:0], k.holds...)
	f.open = f.open[:0]
	for _, s := range shapes {
		if f.value[s] > 0 && k.accepts[s] {
			f.open = append(f.open, s)
		}
	}
	f.steps += 400 + 10*len(shapes)
	f.greedy(k)
	k.updateScarcity(f.free)
	for range swaps {
		if !f.swap() {
			break
		}
	}
	p := pattern{binType: k, parts: make([]part, 0, 8)}
	for _, s := range f.open {
		if f.counts[s] > 0 {
			p.parts = append(p.parts, part{s, f.counts[s]})
			f.put(s, -f.counts[s])
		}
	}
	return p
}

func (f *knapsack) put(s, n int) {
	f.counts[s] += n
	f.free.add(f.shapes[s].size, -n)
	f.usage.add(&f.shapes[s], n)
}

// greedy keeps adding the shape that is worth most for the space it takes.
// A resource costs more as it runs out, and only half of what fits is added
// at a time, so the load tends to use them all up together.
func (f *knapsack) greedy(k *binType) {
	f.fits = append(f.fits[:0], f.open...)
	for {
		for d, free := range f.free {
			f.rates[d] = k.scarcity[d] * float64(k.holds[d]) / (float64(free) + 1) / (float64(free) + 1)
		}
		f.steps += 40 + 10*len(f.fits)
		best, bestSpace, fits := -1, 0.0, f.fits[:0]
		for _, s := range f.fits {
			size := f.shapes[s].size
			if f.counts[s] == f.left[s] || !f.free.covers(size) || f.usage.allows(&f.shapes[s], 1) == 0 {
				continue
			}
			fits = append(fits, s)
			if space := size.value(f.rates); best < 0 || f.value[s]*bestSpace > f.value[best]*space {
				best, bestSpace = s, space
			}
		}
		f.fits = fits
		if best < 0 {
			return
		}
		wanted := f.usage.allows(&f.shapes[best], f.left[best]-f.counts[best])
		f.put(best, max(1, f.free.holds(f.shapes[best].size, 2*wanted)/2))
	}
}

// updateScarcity makes the resources that a load left free count for less in the next.
func (k *binType) updateScarcity(free amounts) {
	most := 0.0
	for d := range free {
		k.scarcity[d] *= 1 - float64(free[d])/2/(float64(k.holds[d])+1)
		most = max(most, k.scarcity[d])
	}
	for d := range free {
		k.scarcity[d] = max(k.scarcity[d]/most, 0.01)
	}
}

// swap makes the best exchange of one replica for some of another shape, and reports whether there was one.
func (f *knapsack) swap() bool {
	var out, in, count int
	most := 0.0
	for _, a := range f.open {
		if f.counts[a] == 0 {
			continue
		}
		f.put(a, -1)
		for _, b := range f.open {
			if size := f.shapes[b].size; f.free.covers(size) {
				n := f.free.holds(size, f.usage.allows(&f.shapes[b], f.left[b]-f.counts[b]))
				if gain := float64(f.value[b]*float64(n)) - f.value[a]; gain > most {
					out, in, count, most = a, b, n, gain
				}
			}
		}
		f.put(a, 1)
		f.steps += 7 * len(f.open)
	}
	if count > 0 {
		f.put(out, -1)
		f.put(in, count)
	}
	return count > 0
}
