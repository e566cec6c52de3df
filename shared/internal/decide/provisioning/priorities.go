package provisioning

import (
	"cmp"
	"slices"
)

// prioritiesOf returns a priority for each Rank in a call, or nil if EC2's own prices put its offerings in the same order.
func prioritiesOf(options []option) map[int64]int {
	var all []Prices
	for _, o := range options {
		for _, f := range o.offerings {
			if f.reservation != nil { // each is used up in turn, whatever EC2 would rather take
				return nil
			}
			all = append(all, f.Prices)
		}
	}
	slices.SortFunc(all, func(x, y Prices) int { return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(x.List, y.List)) })
	priorities, differs := map[int64]int{all[0].Rank: 0}, false
	for i, next := range all[1:] {
		if last := all[i]; next.Rank > last.Rank {
			priorities[next.Rank] = priorities[last.Rank] + 1
			differs = differs || next.List <= last.List
		}
	}
	if !differs {
		return nil
	}
	return priorities
}
