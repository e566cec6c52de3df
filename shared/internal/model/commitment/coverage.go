package commitment

import (
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Coverage is some commitments, and the use that they are applied to. A nil Coverage has none, and covers nothing.
type Coverage struct {
	commitments []commitment
	// groups totals the uses that are eligible for the same commitments, those with a license last.
	groups []group
	// unused is what each commitment has left, at its own rates. covered is what all of them take off the bill.
	unused  []float64
	covered float64
	stale   bool
}

type group struct {
	Use
	licensed bool
}

// New returns a coverage with no use yet, or nil if there are no commitments.
func New(commitments []api.Commitment) *Coverage {
	if len(commitments) == 0 {
		return nil
	}
	return &Coverage{commitments: inOrder(commitments), unused: make([]float64, len(commitments)), stale: true}
}

// Without returns a copy that lacks some machines.
func (c *Coverage) Without(uses ...Use) *Coverage {
	if c == nil {
		return nil
	}
	rest := *c
	rest.groups, rest.unused = slices.Clone(c.groups), slices.Clone(c.unused)
	for _, u := range uses {
		rest.Add(u, -1)
	}
	return &rest
}

// Eligible returns the commitments whose requirements pass a test.
func (c *Coverage) Eligible(matches func(requirement.Split) bool) (set Set) {
	for i := 0; c != nil && i < len(c.commitments); i++ {
		if matches(c.commitments[i].selects) {
			set |= 1 << i
		}
	}
	return set
}

// Add adds n machines, or takes them away if n is negative.
func (c *Coverage) Add(u Use, n int) {
	if c == nil || u.Eligible == 0 {
		return
	}
	key := group{Use{Eligible: u.Eligible}, u.License > 0}
	i, found := slices.BinarySearchFunc(c.groups, key, compareGroups)
	if !found {
		c.groups = slices.Insert(c.groups, i, key)
	}
	c.groups[i].List += u.List * price.List(n)
	c.groups[i].License += u.License * int64(n)
	c.stale = true
}

// compareGroups puts use with no license first, as its discount is deeper, and then the use that fewer commitments could cover.
func compareGroups(x, y group) int {
	switch {
	case x.licensed && !y.licensed:
		return 1
	case y.licensed && !x.licensed:
		return -1
	}
	return cmp.Or(bits.OnesCount64(uint64(x.Eligible))-bits.OnesCount64(uint64(y.Eligible)), cmp.Compare(x.Eligible, y.Eligible))
}

// apply works out unused and covered, if the use has changed.
func (c *Coverage) apply() {
	if !c.stale {
		return
	}
	c.covered, c.stale = 0, false
	for i := range c.commitments {
		c.unused[i] = float64(c.commitments[i].HourlyCommitment)
	}
	for _, g := range c.groups {
		left := 1.0 // the share of the group that is not covered yet
		for i := range c.each(g.Eligible) {
			if draw := c.commitments[i].draw(g.Use); draw > 0 {
				share := min(left, c.unused[i]/draw)
				c.unused[i] = max(c.unused[i]-float64(share*draw), 0)
				left -= share
			}
		}
		c.covered += float64((1 - left) * float64(g.Amount()))
	}
}

// each yields the indexes of those of a set that have more than a rounding error left.
func (c *Coverage) each(set Set) iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; set != 0; set &= set - 1 {
			if i := bits.TrailingZeros64(uint64(set)); i < len(c.unused) && c.unused[i] >= 1 && !yield(i) {
				return
			}
		}
	}
}

// Covered returns what the commitments take off the bill.
func (c *Coverage) Covered() int64 {
	if c == nil {
		return 0
	}
	c.apply()
	return int64(math.Round(c.covered))
}

// WithRoom returns each commitment that is not used up, as a set of one, in the order in which they apply.
func (c *Coverage) WithRoom() (sets []Set) {
	if c == nil {
		return nil
	}
	c.apply()
	for i := range c.each(All) {
		sets = append(sets, 1<<i)
	}
	return sets
}

// Room returns the most that further use could have covered.
func (c *Coverage) Room() (amount int64) {
	for _, one := range c.WithRoom() {
		i := bits.TrailingZeros64(uint64(one))
		amount += int64(c.unused[i] / c.commitments[i].rate)
	}
	return amount
}

// machines returns how many more machines some of the commitments would cover, the last of them perhaps in part.
func (c *Coverage) machines(u Use, among Set) (count float64) {
	if c == nil || u.Amount() == 0 {
		return 0
	}
	c.apply()
	for i := range c.each(u.Eligible & among) {
		count += c.unused[i] / c.commitments[i].draw(u)
	}
	return min(count, math.MaxInt32)
}

// Gain returns how much of the price of n more machines would be covered.
func (c *Coverage) Gain(u Use, n int) int64 {
	return int64(math.Round(min(c.machines(u, u.Eligible), float64(n)) * float64(u.Amount())))
}

// nearlyWhole allows for the rounding of a Reserved Instance's price and discount.
const nearlyWhole = 0.001

// Fills returns how many more machines would be wholly covered, and draw on one commitment before any other.
func (c *Coverage) Fills(one Set, u Use) int {
	if earlier := one - 1; c.machines(u, earlier) > 0 {
		return 0
	}
	return int(min(math.Ceil(c.machines(u, one)), c.machines(u, u.Eligible)+nearlyWhole))
}

// Status is how much of a commitment is used, in dollars an hour at its own rates.
type Status struct {
	Name             string    `json:"name"`
	HourlyCommitment api.Price `json:"hourlyCommitment"`
	Used             api.Price `json:"used"`
}

// Statuses returns that of each commitment, in the order in which they apply.
func (c *Coverage) Statuses() (all []Status) {
	if c == nil {
		return nil
	}
	c.apply()
	for i, one := range c.commitments {
		all = append(all, Status{one.Name, one.HourlyCommitment, one.HourlyCommitment - api.Price(math.Round(c.unused[i]))})
	}
	return all
}
