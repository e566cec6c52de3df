package scheduling

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	// GrowthHorizon is how far ahead a growing pool buys room.
	GrowthHorizon = 30 * time.Minute
	// MaxGrowthShare bounds that room, together with what the pool has free and is buying anyway, as a share of what its pods request.
	MaxGrowthShare = 0.1
)

// buyForGrowth makes one planned machine of each growing pool larger, as that is cheaper than several small ones and their merger.
// It returns what the pods request in each pool that would launch for pending ones.
func (r *run) buyForGrowth() map[string]resources.Vector {
	last := map[string]*host{}
	for _, h := range r.hosts {
		if h.planned != nil && slices.ContainsFunc(h.added, func(p *Pod) bool { return p.Spec.NodeName == "" && !p.isPlaceholder() }) {
			last[h.planned.pool.Name] = h
		}
	}
	if len(last) == 0 {
		return nil
	}
	requested, free, bought := map[string]resources.Vector{}, map[string]resources.Vector{}, map[string]resources.Vector{}
	for _, h := range r.hosts {
		if pool := h.poolName(); last[pool] != nil {
			requested[pool], free[pool] = requested[pool].Plus(h.requests()), free[pool].Plus(h.free)
			if h.planned != nil {
				bought[pool] = bought[pool].Plus(h.requests())
			} else if h.node != nil {
				requested[pool] = requested[pool].Plus(h.node.Requests())
			}
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(last)) {
		more := r.input.Growth[pool].With(requested[pool], r.tx.Now).Expected(GrowthHorizon)
		// A large scale-up fills its own machines, and room beyond it would only stand idle.
		allowed := max(MaxGrowthShare-leastShare(free[pool].Plus(bought[pool]), requested[pool]), 0)
		more = more.Min(scaled(requested[pool], allowed))
		if !r.full[pool] && len(r.unplaced) == 0 {
			r.enlarge(last[pool], more)
		}
	}
	return requested
}

// poolName does not go by a planned machine's labels, which hold only what its pods ask about.
func (h *host) poolName() string {
	if h.planned != nil {
		return h.planned.pool.Name
	}
	return h.labelled.Labels[api.LabelNodePool]
}

// leastShare returns how much of a whole some room holds, going by CPU and memory.
func leastShare(room, whole resources.Vector) float64 {
	share := func(n resources.Name) float64 { return float64(room[n]+1) / float64(whole[n]+1) }
	return min(share(resources.CPU), share(resources.Memory))
}

func scaled(v resources.Vector, by float64) resources.Vector {
	for n := range v {
		v[n] = int64(float64(v[n]) * by)
	}
	return v
}

// enlarge gives a planned machine up to some spare room, within the pool's limits. Sizes double, so it takes the type that costs least for
// what it holds of that, and not the first that holds it all. It leaves alone one that is prepaid or has accelerators, since that was chosen for more than its size.
func (r *run) enlarge(h *host, spare resources.Vector) {
	m, was := h.planned, h.planned.offering
	if spare == (resources.Vector{}) || was.Exotic || was.Reservation != nil || r.coverage.Covered() > 0 {
		return
	}
	headroom, requests := r.headroom(m.pool).Plus(uses(was)), h.requests()
	wanted := requests.Plus(spare)
	holds := func(o *provisioning.Offering) float64 {
		return min(leastShare(o.Allocatable.Plus(m.kind.free), wanted), 1)
	}
	// The exponent has a larger type win even where prices are in exact proportion to size.
	cost := func(o *provisioning.Offering) float64 {
		return float64(o.Rank) / math.Pow(holds(o), 1.25)
	}
	best := was
	m.kind.cheapest(requests, func(o *provisioning.Offering) bool {
		if o.Available && !o.Exotic && o.CapacityType == was.CapacityType && covers(&headroom, new(uses(o))) && cost(o) < cost(best) {
			best = o
		}
		return false
	})
	if best != was {
		m.spare = scaled(wanted, 0.99*holds(best)).Minus(requests).Max(resources.Vector{})
		r.become(h, h.labelled.Name, m.kind, best)
	}
}
