package scheduling

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// A machine can only be given back whole, so one that holds much of its pool stays half empty when demand falls, or has all its pods evicted.
// The packer takes it to cost sizeSurcharge times that share more. Up to freeSize, in millicores, a larger machine saves more than that on DaemonSets.
const (
	sizeSurcharge = 0.2
	freeSize      = 16_000
	// A smaller pool counts as having this many millicores, since each further machine adds more to its price.
	smallestPool = 160_000
)

// addSurcharges steers the packer away from machines that are too small or too large. No reported price includes them.
func (r *run) addSurcharges(p *pool, problem *packing) {
	var total int64
	for _, it := range problem.Items {
		total += it.Size[resources.CPU] * int64(it.Count)
	}
	for _, h := range r.hosts {
		if h.node != nil && h.node.Labels[api.LabelNodePool] == p.Name {
			total += h.node.Requests()[resources.CPU]
		}
	}
	for i := range problem.Bins {
		b := &problem.Bins[i]
		share := float64(max(min(b.Holds[resources.CPU], total)-freeSize, 0)) / float64(max(total, smallestPool))
		b.Price += r.Surcharge + int64(sizeSurcharge*share*float64(b.Price))
	}
}
