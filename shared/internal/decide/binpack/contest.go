package binpack

import (
	"cmp"
	"math"
	"slices"
)

// contest keeps the layouts that place the most replicas, and are within nearPrice of the cheapest that does.
type contest struct {
	entries []*layout // the cheapest first
}

func (c *contest) enter(l *layout) {
	c.entries = append(c.entries, l)
	slices.SortStableFunc(c.entries, func(a, b *layout) int { return cmp.Or(a.unplaced-b.unplaced, cmp.Compare(a.price, b.price)) })
	cheapest := c.entries[0]
	c.entries = slices.DeleteFunc(c.entries, func(l *layout) bool {
		return l.unplaced > cheapest.unplaced || l.price > cheapest.price*nearPrice
	})
}

func (c *contest) cheapest() *layout { return c.entries[0] }

// winner has the fewest machines, then the fewest patterns, as each is a call to EC2, and then the lowest price.
func (c *contest) winner() *layout {
	return slices.MinFunc(c.entries, func(a, b *layout) int { return cmp.Or(a.machines-b.machines, len(a.runs)-len(b.runs)) })
}

// ceiling returns what more machines must cost less than, for base with them to matter. The
// allowance for fewer is on their price alone, or a large plan would pay dearly to save one.
func (c *contest) ceiling(base *layout, unplaced, machines int) float64 {
	machines += base.machines
	if unplaced < c.entries[0].unplaced {
		return math.Inf(1)
	}
	for _, l := range c.entries {
		if l.machines <= machines {
			return l.price - base.price
		}
	}
	return math.Floor((c.entries[0].price-base.price)*nearPrice) + 1
}
