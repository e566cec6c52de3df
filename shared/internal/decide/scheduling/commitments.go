package scheduling

import (
	"math"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
)

// fillCommitments packs what it can into machines that are wholly covered, for each commitment in turn.
func (r *run) fillCommitments(p *pool, onDemand tier, workloads []*workload) {
	for _, one := range r.coverage.WithRoom() {
		covered := func(o *provisioning.Offering) bool { return o.Fills(r.coverage, one) > 0 && onDemand(o) }
		// All the pods are packed as though there were enough, and the machines that are covered are kept. Smaller ones follow.
		for quick, progress := r.Quick, true; progress && !r.full[p.Name]; quick = true {
			before := countPods(workloads)
			r.packCovered(p, covered, workloads, quick)
			progress = countPods(workloads) < before && countPods(workloads) > 0
		}
	}
}

// packCovered plans nothing near a pool's limits, where the oldest pods must go first. coverRest then does what it can.
func (r *run) packCovered(p *pool, covered tier, workloads []*workload, quick bool) {
	items := r.assignDomains(p, covered, workloads)
	if len(items) == 0 {
		return
	}
	problem := r.packingOf(p, covered, items)
	problem.Quick = quick
	for i, b := range problem.bins {
		problem.Bins[i].Price += b.offering.Coverable.Rank - b.offering.Rank
	}
	if groups := binpack.Solve(problem.Problem); problem.solvedBy(groups) {
		r.adopt(p, problem, groups, covered)
	}
}

// coverRest turns planned machines into on-demand ones for as long as what commitments have left makes that cheaper.
func (r *run) coverRest(p *pool, onDemand tier, planned []*host) {
	for _, h := range planned {
		if len(r.coverage.WithRoom()) == 0 {
			return
		}
		if m := h.planned; m != nil && m.offering.Reservation == nil && m.offering.Coverable == nil {
			r.cover(p, onDemand, h)
		}
	}
}

func (r *run) cover(p *pool, onDemand tier, h *host) {
	now, requests := h.planned.offering, h.requests()
	headroom := r.headroom(p).Plus(uses(now))
	best, least := bin{}, int64(math.MaxInt64)
	for _, k := range r.alternatives(h) {
		o := k.cheapest(requests, func(o *provisioning.Offering) bool {
			return r.coverage.Gain(o.Use(), 1) > 0 && onDemand(o) && covers(&headroom, new(uses(o)))
		})
		if o != nil && o.Net(r.coverage, 1) < now.Price && o.RankAfter(r.coverage, 1) < least {
			best, least = bin{k, o}, o.RankAfter(r.coverage, 1)
		}
	}
	if best.offering != nil {
		r.become(h, h.labelled.Name, best.kind, best.offering)
	}
}

// Release lets later calls of Without and Estimate have what some machines take from commitments, since those are about to go.
func (s *Scheduler) Release(uses []commitment.Use) {
	s.reserved.released = append(s.reserved.released, uses...)
}

// Coverage returns that of the commitments once the reserved plans are carried out. The caller may change it.
func (s *Scheduler) Coverage() *commitment.Coverage {
	coverage := s.covered().Without(s.reserved.released...)
	for _, h := range s.reserved.planned {
		coverage.Add(h.planned.offering.Use(), 1)
	}
	return coverage
}
