package binpack

import "slices"

// dualPrices holds the dual prices of the LP relaxation in which replicas can be split.
type dualPrices struct {
	// rates is the value of a unit of each resource.
	rates []float64
	// valuePerCost is, by bin type, the value of what it holds over its cost, counting the scarce room it takes.
	valuePerCost []float64
}

// dualPrices solves a small linear program: the cheapest mix of bin types, within the
// room, that holds the sum of what l has left. Its duals are the rates.
func (m *model) dualPrices(l *solution) dualPrices {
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
	for _, k := range m.binTypes {
		c := &column{cost: k.cost, entries: make([]entry, len(scale))}
		for row, amount := range slices.Concat(k.holds, k.uses) {
			c.entries[row] = entry{row, float64(amount) / scale[row]}
		}
		columns = append(columns, c)
	}
	x := newSimplex(units, slices.Repeat([]float64{1}, len(units)))
	for range 4 * len(units) {
		best, most := (*column)(nil), m.epsilon()
		for _, c := range columns {
			if gain := x.gain(c); gain > most {
				best, most = c, gain
			}
		}
		m.steps += 20 * len(columns)
		if best == nil {
			break
		}
		x.enter(best)
	}

	var result dualPrices
	for d, dual := range x.duals[:dims] {
		// No resource is quite free, or a replica that needs only those in surplus would never be placed.
		result.rates = append(result.rates, max(dual, m.epsilon())/scale[d])
	}
	for i, k := range m.binTypes {
		limits := columns[len(columns)-len(m.binTypes)+i].entries[dims:]
		result.valuePerCost = append(result.valuePerCost, k.holds.value(result.rates)/(k.cost+max(0, -dot(x.duals, limits))))
	}
	return result
}
