package binpack

// Solve places every replica that a bin holds and that Room allows.
func Solve(p Problem) []Group {
	m := newModel(p)
	if len(m.shapes) == 0 {
		return nil
	}
	steps := min(baseSteps+stepsPerShape*len(m.shapes)+stepsPerReplica*m.emptySolution().unplaced, maxSteps)
	if p.Quick {
		steps /= 10
	}
	var c incumbents
	for _, limitPenalty := range []float64{0, 0.1, 1, 30} {
		m.attempt(limitPenalty, steps, &c)
		if c.cheapest().unplaced == 0 {
			break
		}
		steps /= 2
	}
	return m.groups(c.best())
}

// attempt runs each method in turn.
func (m *model) attempt(limitPenalty float64, steps int, c *incumbents) {
	deadline, diveSteps := m.steps+steps, 0
	if len(m.shapes) <= maxDiveShapes {
		diveSteps = steps / 2
	}

	p := m.newGreedy()
	var seeds []pattern
	for range min(2*len(m.shapes), maxGreedyRounds) {
		m.setCosts(c, limitPenalty)
		l := p.complete(m.emptySolution())
		c.add(l)
		if c.cheapest() == l {
			seeds = append(l.patterns(), seeds...)
		} else {
			seeds = append(seeds, l.patterns()...)
		}
		if m.steps > deadline-diveSteps {
			break
		}
	}
	if diveSteps > 0 {
		p.divingHeuristic(seeds, deadline, c)
	}
	for _, n := range []int{2, 3, 5, 8} {
		l := c.cheapest()
		m.repack(l, n, c)
		if n >= l.machines && c.cheapest() == l {
			break
		}
	}
}

// setCosts sets the cost of each bin type: its price, and two shares of the price of
// the best plan so far. The first adds up to the allowance for fewer machines
// over that plan's machines. The second adds up to limitPenalty over each whole limit.
func (m *model) setCosts(c *incumbents, limitPenalty float64) {
	price, machines := 0.0, 1
	if len(c.solutions) > 0 {
		price, machines = c.cheapest().price, max(c.cheapest().machines, 1)
	}
	m.penalty = 0
	for _, k := range m.binTypes {
		share := (nearPrice - 1) / float64(machines)
		for d, use := range k.uses {
			share += limitPenalty * float64(use) / float64(max(m.room[d], 1))
		}
		k.cost = k.price + float64(share*price)
		m.penalty = max(m.penalty, 100*k.cost)
	}
}
