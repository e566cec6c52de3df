package scheduling

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	// GrowthHorizon is how far ahead a growing pool buys room.
	GrowthHorizon = 30 * time.Minute
	// maxGrowthShare bounds that room, as a share of what the pool's pods request.
	maxGrowthShare = 0.1
)

// buyForGrowth makes one planned machine of each growing pool larger, as that is cheaper than several small ones and their merger.
// It returns what the pods request in each pool that would launch for pending ones.
func (r *run) buyForGrowth() (requested map[string]resources.Vector) {
	last := map[string]*host{}
	for _, h := range r.hosts {
		if h.planned != nil && slices.ContainsFunc(h.added, func(p *Pod) bool { return p.Spec.NodeName == "" && !p.isPlaceholder() }) {
			last[h.planned.pool.Name] = h
		}
	}
	if len(last) == 0 {
		return nil
	}
	requested = map[string]resources.Vector{}
	for _, h := range r.hosts {
		if pool, _ := h.label(api.LabelNodePool); last[pool] != nil {
			requested[pool] = requested[pool].Plus(h.requests())
			if h.node != nil {
				requested[pool] = requested[pool].Plus(h.node.Requests())
			}
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(last)) {
		more := r.input.Growth[pool].With(requested[pool], r.tx.Now).Expected(GrowthHorizon)
		for n, total := range requested[pool] {
			more[n] = min(more[n], int64(maxGrowthShare*float64(total)))
		}
		if !r.full[pool] && len(r.unplaced) == 0 {
			r.enlarge(last[pool], more)
		}
	}
	return requested
}

// enlarge gives a planned machine spare room: as much of some as one machine of its kind can have within the pool's limits.
// It leaves alone one that is prepaid or has accelerators, since that was chosen for more than its size.
func (r *run) enlarge(h *host, spare resources.Vector) {
	m, was := h.planned, h.planned.offering
	if was.Exotic || was.Reservation != nil || r.coverage.Covered() > 0 {
		return
	}
	headroom := r.headroom(m.pool).Plus(uses(was))
	for range 4 {
		if spare == (resources.Vector{}) {
			return
		}
		o := m.kind.cheapest(h.requests().Plus(spare), func(o *provisioning.Offering) bool {
			return o.Available && !o.Exotic && o.CapacityType == was.CapacityType && covers(&headroom, new(uses(o)))
		})
		if o != nil {
			m.spare = spare
			r.become(h, h.labelled.Name, m.kind, o)
			return
		}
		for n := range spare {
			spare[n] /= 2
		}
	}
}
