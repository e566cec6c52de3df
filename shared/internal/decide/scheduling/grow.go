package scheduling

import (
	"math"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// grow places the pods that must share a machine with others, which the packer cannot express. Each goes where it adds least
// to the price: on a planned machine, which becomes a larger one if it must, or on a new one.
func (r *run) grow(p *pool, tier tier, workloads []*workload) {
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return w.done() || !w.rules().needsCompany() })
	for _, group := range byGroup(workloads) {
		r.growGroup(p, tier, group)
	}
}

func (r *run) growGroup(p *pool, tier tier, workloads []*workload) {
	untilStuck(workloads, func(w *workload) {
		t := r.topologyOf(w.rules())
		for !w.done() && !r.full[p.Name] {
			h := r.growFor(p, tier, w, t)
			if h == nil {
				return
			}
			r.put(h, w, t)
		}
	})
}

// growFor returns a planned machine that now has room for a workload's next pod, or nil.
func (r *run) growFor(p *pool, tier tier, w *workload, t *topology) *host {
	var best struct {
		host *host
		bin
	}
	least := int64(math.MaxInt64)
	consider := func(h *host, k *kind) {
		trial, requests, headroom, price := k.host, resources.Vector{}, r.headroom(p), int64(0)
		if h != nil {
			trial = *h
			trial.ebsLimit = k.ebsLimit
			trial.labelled, trial.daemons, trial.extended = k.named(h.labelled.Name), k.daemons, k.extended
			requests, headroom, price = requests.Plus(h.requests()), headroom.Plus(uses(h.planned.offering)), h.planned.offering.Rank
		}
		trial.free = t.rules.roomOn(&trial)
		requests = requests.Plus(trial.free)
		if r.refuses(&trial, w.pods[0], t) != "" {
			return
		}
		o := k.cheapest(requests, func(o *provisioning.Offering) bool {
			return h != nil && o == h.planned.offering || tier(o) && covers(&headroom, new(uses(o)))
		})
		if o != nil && o.Rank-price < least {
			best.host, best.bin, least = h, bin{k, o}, o.Rank-price
		}
	}
	for _, h := range r.hosts {
		if h.planned != nil && h.planned.pool == p && t.attractsTo(h) {
			for _, k := range r.alternatives(h) {
				consider(h, k)
			}
		}
	}
	for _, k := range p.kinds {
		consider(nil, k)
	}
	switch {
	case best.offering == nil:
		return nil
	case best.host == nil:
		return r.newHost(p, best.kind, best.offering)
	}
	r.become(best.host, best.host.labelled.Name, best.kind, best.offering)
	return best.host
}

// attractsTo reports whether a host has the company that the shape asks for on its own machine.
func (t *topology) attractsTo(h *host) bool {
	return !slices.ContainsFunc(t.affinity, func(group []tally) bool { return !attracts(group, h) })
}
