// Package binpacktest makes packing problems and judges plans. It uses the
// packer's types, and none of its code.
package binpacktest

import (
	"fmt"
	"math/big"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Summary is what a plan comes to.
type Summary struct {
	Price                      int64
	Machines, Groups, Unplaced int
}

// Check returns an error unless every machine's replicas fit its bin, no replica is placed
// twice, the machines stay within Room, and nothing is left out that one more
// machine within Room would hold.
func Check(p binpack.Problem, groups []binpack.Group) (Summary, error) {
	sum := Summary{Groups: len(groups)}
	placed := make([]int, len(p.Items))
	var used tally
	for i, group := range groups {
		if group.Bin < 0 || group.Bin >= len(p.Bins) || group.Count < 1 || len(group.Planned) == 0 {
			return sum, fmt.Errorf("group %d is malformed: %+v", i, group)
		}
		var load tally
		extended := map[string]int64{}
		for _, r := range group.Planned {
			if r.Item < 0 || r.Item >= len(p.Items) || r.Count < 1 {
				return sum, fmt.Errorf("group %d has a malformed share: %+v", i, r)
			}
			load.add(p.Items[r.Item].Size, r.Count)
			for name, amount := range p.Items[r.Item].Extended {
				extended[name] += amount * int64(r.Count)
			}
			placed[r.Item] += r.Count * group.Count
		}
		bin := p.Bins[group.Bin]
		if n, over := load.exceeds(bin.Holds); over {
			return sum, fmt.Errorf("group %d needs more %s than bin %d holds", i, n, group.Bin)
		}
		if !bin.Extended.Covers(extended) {
			return sum, fmt.Errorf("group %d needs %v, and bin %d has %s", i, extended, group.Bin, bin.Extended)
		}
		used.add(bin.Uses, group.Count)
		sum.Price += bin.Price * int64(group.Count)
		sum.Machines += group.Count
	}
	if n, over := used.exceeds(p.Headroom); over {
		return sum, fmt.Errorf("the plan uses more %s than there is room for", n)
	}
	for i, item := range p.Items {
		left := item.Count - placed[i]
		if left < 0 {
			return sum, fmt.Errorf("item %d has %d replicas, and %d are placed", i, item.Count, placed[i])
		}
		sum.Unplaced += left
		for b := 0; left > 0 && b < len(p.Bins); b++ {
			if fits(item.Size, p.Bins[b].Holds) && p.Bins[b].Extended.Covers(item.Extended) && used.allows(p.Bins[b].Uses, p.Headroom) {
				return sum, fmt.Errorf("item %d is left out, though there is room for bin %d, which holds it", i, b)
			}
		}
	}
	return sum, nil
}

// tally adds vectors without overflow.
type tally [resources.Count]big.Int

func (t *tally) add(v resources.Vector, times int) {
	for n, amount := range v {
		if amount != 0 {
			t[n].Add(&t[n], new(big.Int).Mul(big.NewInt(amount), big.NewInt(int64(times))))
		}
	}
}

func (t *tally) exceeds(limit resources.Vector) (resources.Name, bool) {
	for n := range resources.Count {
		if t[n].Sign() > 0 && t[n].Cmp(big.NewInt(limit[n])) > 0 {
			return n, true
		}
	}
	return 0, false
}

func (t *tally) allows(more, limit resources.Vector) bool {
	t.add(more, 1)
	defer t.add(more, -1)
	_, over := t.exceeds(limit)
	return !over
}

func fits(size, space resources.Vector) bool {
	for n, amount := range size {
		if amount > 0 && amount > space[n] {
			return false
		}
	}
	return true
}
