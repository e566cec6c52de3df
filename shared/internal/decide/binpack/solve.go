package binpack

// Solve places every replica that a bin holds and that Room allows.
func Solve(p Problem) []Lot {
	m := newModel(p)
	if len(m.shapes) == 0 {
		return nil
	}
	work := min(baseWork+workPerShape*len(m.shapes)+workPerReplica*m.emptyLayout().unplaced, maxWork)
	var c contest
	for _, thrift := range []float64{0, 0.1, 1, 30} {
		if m.attempt(thrift, work, &c); c.cheapest().unplaced == 0 {
			break
		}
		work /= 2
	}
	return m.lots(c.winner())
}

// attempt runs each method in turn.
func (m *model) attempt(thrift float64, work int, c *contest) {
	deadline, diveWork := m.work+work, 0
	if len(m.shapes) <= maxDiveShapes {
		diveWork = work / 2
	}

	p := m.newPourer()
	var seeds []pattern
	for range min(2*len(m.shapes), maxPours) {
		m.weigh(c, thrift)
		l := p.pour(m.emptyLayout())
		if c.enter(l); c.cheapest() == l {
			seeds = append(l.patterns(), seeds...)
		} else {
			seeds = append(seeds, l.patterns()...)
		}
		if m.work > deadline-diveWork {
			break
		}
	}
	if diveWork > 0 {
		p.dive(seeds, deadline, c)
	}
	for _, n := range []int{2, 3, 5, 8} {
		l := c.cheapest()
		if m.repack(l, n, c); n >= l.machines && c.cheapest() == l {
			break
		}
	}
}

// weigh sets the cost of each kind: its price, and two shares of the price of
// the best plan so far. The first adds up to the allowance for fewer machines
// over that plan's machines. The second adds up to thrift over each whole limit.
func (m *model) weigh(c *contest, thrift float64) {
	price, machines := 0.0, 1
	if len(c.entries) > 0 {
		price, machines = c.cheapest().price, max(c.cheapest().machines, 1)
	}
	m.penalty = 0
	for _, k := range m.kinds {
		share := (nearPrice - 1) / float64(machines)
		for d, use := range k.uses {
			share += thrift * float64(use) / float64(max(m.room[d], 1))
		}
		k.cost = k.price + float64(share*price)
		m.penalty = max(m.penalty, 100*k.cost)
	}
}
