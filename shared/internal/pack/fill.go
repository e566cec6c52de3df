package pack

import "slices"

// filler loads one machine with valuable replicas: a knapsack in several dimensions, solved roughly.
type filler struct {
	*model
	left   []int
	sizes  []float64 // by shape, then resource
	counts []int
	open   []int
	free   amounts
	rates  []float64
}

func (m *model) newFiller(left []int) *filler {
	f := &filler{model: m, left: left, counts: make([]int, len(left))}
	for _, s := range m.shapes {
		for _, size := range s.size {
			f.sizes = append(f.sizes, float64(size))
		}
	}
	f.rates = make([]float64, len(m.shapes[0].size))
	return f
}

func (f *filler) fill(k *kind, values []float64) pattern {
	clear(f.counts)
	f.free = append(f.free[:0], k.holds...)
	f.greedy(k, values)
	for range 8 {
		if !f.swap(values) {
			break
		}
	}
	return newPattern(k, f.counts)
}

func (f *filler) put(s, n int) {
	f.counts[s] += n
	f.free.add(f.shapes[s].size, -n)
}

// greedy keeps adding the shape that is worth most for the space that it takes.
func (f *filler) greedy(k *kind, values []float64) {
	open := f.open[:0]
	for s, n := range f.left {
		if n > 0 && values[s] > 0 {
			open = append(open, s)
		}
	}
	f.open = open
	for {
		for d, free := range f.free {
			f.rates[d] = float64(k.holds[d]) / (float64(free) + 1) / (float64(free) + 1)
		}
		f.work += 3 * len(open) * len(f.free)
		best, bestSpace, kept := -1, 0.0, open[:0]
		for _, s := range open {
			if f.counts[s] == f.left[s] || !f.free.covers(f.shapes[s].size) {
				continue
			}
			kept = append(kept, s)
			space := 0.0
			for d, size := range f.sizes[s*len(f.rates):][:len(f.rates)] {
				space += float64(size * f.rates[d])
			}
			if best < 0 || values[s]*bestSpace > values[best]*space {
				best, bestSpace = s, space
			}
		}
		if open = kept; best < 0 {
			return
		}
		more := f.left[best] - f.counts[best]
		f.put(best, max(1, f.free.holds(f.shapes[best].size, 3*more)/3))
	}
}

// swap makes the best exchange of one replica for some of another shape, and reports whether there was one.
func (f *filler) swap(values []float64) bool {
	var out, in, count int
	most := 0.0
	for a, n := range f.counts {
		if n == 0 {
			continue
		}
		f.put(a, -1)
		for b, left := range f.left {
			if left > f.counts[b] && values[b] > 0 && f.free.covers(f.shapes[b].size) {
				n := f.free.holds(f.shapes[b].size, left-f.counts[b])
				if gain := float64(values[b]*float64(n)) - values[a]; gain > most {
					out, in, count, most = a, b, n, gain
				}
			}
		}
		f.put(a, 1)
		f.work += 3 * len(f.left) * len(f.free)
	}
	if count > 0 {
		f.put(out, -1)
		f.put(in, count)
	}
	return count > 0
}

var _ = slices.Clone[[]int]
