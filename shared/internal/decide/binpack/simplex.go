package binpack

// column is a variable of a linear program.
type column struct {
	cost    float64
	entries []entry
	// pattern is what the variable counts. It is zero for a slack.
	pattern pattern
	// gainPerCost is the gain for its cost when the pool was last pruned.
	gainPerCost float64
}

type entry struct {
	row    int
	amount float64
}

// simplex minimises the cost of columns that add up to a right-hand side, by
// the revised method with an explicit inverse.
type simplex struct {
	basis   []*column
	levels  []float64 // of the columns in basis
	duals   []float64 // by row
	inverse [][]float64
	step    []float64
}

// newSimplex starts from units, where units[r] has a single 1, in row r.
func newSimplex(units []*column, rhs []float64) *simplex {
	n := len(units)
	s := &simplex{basis: units, levels: rhs, duals: make([]float64, n), step: make([]float64, n)}
	cells := make([]float64, n*n)
	for r, c := range units {
		s.inverse = append(s.inverse, cells[r*n:][:n])
		s.inverse[r][r], s.duals[r] = 1, c.cost
	}
	return s
}

// gain is what one unit of c would save.
func (s *simplex) gain(c *column) float64 { return dot(s.duals, c.entries) - c.cost }

// enter brings c into the basis, and returns the steps that took.
func (s *simplex) enter(c *column) (steps int) {
	const noise = 1e-9
	out, level := -1, 0.0
	for r, row := range s.inverse {
		s.step[r] = dot(row, c.entries)
		if s.step[r] > 100*noise {
			// The added noise settles ties for the largest pivot, which is the most accurate.
			if most := (s.levels[r] + noise) / s.step[r]; out < 0 || most < level {
				out, level = r, most
			}
		}
	}
	steps = len(s.basis) * (len(c.entries) + 8)
	if out < 0 {
		return steps
	}

	pivot := s.inverse[out]
	level = s.levels[out] / s.step[out]
	for i, scale := 0, 1/s.step[out]; i < len(pivot); i++ {
		pivot[i] *= scale
	}
	for r, step := range s.step {
		if r != out && (step > noise*noise || step < -noise*noise) {
			subtract(s.inverse[r], pivot, step)
			s.levels[r] = max(0, s.levels[r]-float64(step*level))
			steps += len(pivot) / 2
		}
	}
	subtract(s.duals, pivot, s.gain(c))
	s.basis[out], s.levels[out] = c, level
	return steps
}

func dot(row []float64, entries []entry) float64 {
	sum := 0.0
	for _, e := range entries {
		sum += float64(row[e.row] * e.amount)
	}
	return sum
}

func subtract(from, row []float64, times float64) {
	from = from[:len(row)]
	for i, v := range row {
		from[i] -= float64(v * times)
	}
}
