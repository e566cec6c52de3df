package binpack

import "slices"

// backtracker shares a search's load among its set, one machine after another.
type backtracker struct {
	*branchAndBound
	deadline int
	left     []int   // by position in load
	counts   [][]int // by machine, then position in load
}

// backtrack returns the set with the whole load on it, or nil if it finds no way.
func (s *branchAndBound) backtrack() []pattern {
	for _, q := range s.load {
		for _, k := range s.set {
			q.count -= s.holdsAlone(k, q.shape, q.count)
		}
		s.steps += 15 * len(s.set)
		if q.count > 0 {
			return nil
		}
	}
	w := &backtracker{branchAndBound: s, deadline: s.steps + backtrackSteps}
	for _, q := range s.load {
		w.left = append(w.left, q.count)
	}
	for range s.set {
		w.counts = append(w.counts, make([]int, len(s.load)))
	}
	spare := make([]float64, len(s.short))
	for d, short := range s.short {
		spare[d] = -short
	}
	if !w.machine(len(s.set)-1, spare) {
		return nil
	}
	var loaded []pattern
	for j, k := range s.set {
		p := pattern{binType: k}
		for i, n := range w.counts[j] {
			if n > 0 {
				p = p.with(part{s.load[i].shape, n})
			}
		}
		if len(p.parts) > 0 {
			loaded = append(loaded, p)
		}
	}
	return loaded
}

// machine loads machine j and all before it. Together they may leave no more than spare unused.
func (w *backtracker) machine(j int, spare []float64) bool {
	if j < 0 {
		return slices.Max(w.left) == 0
	}
	// What the load has left from each position on.
	dims := len(spare)
	rest := make([]float64, (len(w.load)+1)*dims)
	for i, q := range slices.Backward(w.load) {
		for d, size := range w.shapes[q.shape].size {
			rest[i*dims+d] = rest[(i+1)*dims+d] + float64(float64(size)*float64(w.left[i]))
		}
	}
	w.steps += 150 + 2*len(rest)

	free, usage := slices.Clone(w.set[j].holds), make(capUsage, w.caps)
	room := func(i int) int {
		s := w.load[i].shape
		if !w.set[j].accepts[s] {
			return 0
		}
		return free.holds(w.shapes[s].size, usage.allows(&w.shapes[s], w.left[i]))
	}
	fillable := func(i int) bool {
		for d := range free {
			if float64(free[d])-rest[i*dims+d] > spare[d] {
				return false
			}
		}
		return true
	}
	var put func(i int) bool
	put = func(i int) bool {
		w.steps += 25
		if w.steps > w.deadline || !fillable(i) {
			return false
		}
		if i == len(w.load) {
			less := slices.Clone(spare)
			for d := range less {
				less[d] -= float64(free[d])
			}
			return w.full(room) && w.machine(j-1, less)
		}
		s := &w.shapes[w.load[i].shape]
		for n := room(i); n >= 0 && w.steps <= w.deadline; n-- {
			free.add(s.size, -n)
			usage.add(s, n)
			w.left[i], w.counts[j][i] = w.left[i]-n, n
			if put(i + 1) {
				return true
			}
			free.add(s.size, n)
			usage.add(s, -n)
			w.left[i] += n
		}
		return false
	}
	return put(0)
}

// full reports whether nothing more fits. Leaving out a replica that fits never helps.
func (w *backtracker) full(room func(i int) int) bool {
	for i := range w.load {
		if w.left[i] > 0 && room(i) > 0 {
			return false
		}
	}
	return true
}
