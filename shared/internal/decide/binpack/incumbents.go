package binpack

import (
	"cmp"
	"math"
	"slices"
)

// incumbents keeps the solutions that place the most replicas, and are within nearPrice of the cheapest that does.
type incumbents struct {
	solutions []*solution // the cheapest first
}

func (c *incumbents) add(l *solution) {
	c.solutions = append(c.solutions, l)
	slices.SortStableFunc(c.solutions, func(a, b *solution) int { return cmp.Or(a.unplaced-b.unplaced, cmp.Compare(a.price, b.price)) })
	cheapest := c.solutions[0]
	c.solutions = slices.DeleteFunc(c.solutions, func(l *solution) bool {
		return l.unplaced > cheapest.unplaced || l.price > cheapest.price*nearPrice
	})
}

func (c *incumbents) cheapest() *solution { return c.solutions[0] }

// best has the fewest machines, then the fewest patterns, as each is a call to EC2, and then the lowest price.
func (c *incumbents) best() *solution {
	return slices.MinFunc(c.solutions, func(a, b *solution) int { return cmp.Or(a.machines-b.machines, len(a.runs)-len(b.runs)) })
}

// upperBound returns what more machines must cost less than, for base with them to matter. The
// allowance for fewer is on their price alone, or a large plan would pay a lot to save one.
func (c *incumbents) upperBound(base *solution, unplaced, machines int) float64 {
	machines += base.machines
	if unplaced < c.solutions[0].unplaced {
		return math.Inf(1)
	}
	for _, l := range c.solutions {
		if l.machines <= machines {
			return l.price - base.price
		}
	}
	return math.Floor((c.solutions[0].price-base.price)*nearPrice) + 1
}
