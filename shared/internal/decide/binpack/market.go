package binpack

import "slices"

// market is what resources would cost if replicas were liquid.
type market struct {
	// rates is the worth of a unit of each resource.
	rates []float64
	// bargains is, by kind, the worth of what it holds over its cost, counting the scarce room it takes.
	bargains []float64
}

// market solves a small linear program: the cheapest mix of kinds, within the
// room, that holds the sum of what l has left. Its duals are the rates.
func (m *model) market(l *layout) market {
	// Each row is scaled to add up to 1: a row for each resource, then one for each limit.
	scale := m.total(l.parts())
	dims := len(scale)
	for _, room := range l.room {
		scale = append(scale, float64(room))
	}
	var units, columns []*column
	for row := range scale {
		scale[row] = max(scale[row], 1)
		unit := &column{entries: []entry{{row, 1}}}
		units, columns = append(units, unit), append(columns, unit)
		if row < dims {
			unit.cost = m.penalty * float64(l.unplaced)
			columns = append(columns, &column{entries: []entry{{row, -1}}})
		}
	}
	for _, k := range m.kinds {
		c := &column{cost: k.cost, entries: make([]entry, len(scale))}
		for row, amount := range slices.Concat(k.holds, k.uses) {
			c.entries[row] = entry{row, float64(amount) / scale[row]}
		}
		columns = append(columns, c)
	}
	x := newSimplex(units, slices.Repeat([]float64{1}, len(units)))
	for range 4 * len(units) {
		best, most := (*column)(nil), m.noise()
		for _, c := range columns {
			if gain := x.gain(c); gain > most {
				best, most = c, gain
			}
		}
		if m.work += 20 * len(columns); best == nil {
			break
		}
		x.enter(best)
	}

	var result market
	for d, dual := range x.duals[:dims] {
		// No resource is quite free, or a replica that needs only those in surplus would never be placed.
		result.rates = append(result.rates, max(dual, m.noise())/scale[d])
	}
	for i, k := range m.kinds {
		limits := columns[len(columns)-len(m.kinds)+i].entries[dims:]
		result.bargains = append(result.bargains, k.holds.worth(result.rates)/(k.cost+max(0, -dot(x.duals, limits))))
	}
	return result
}
