package scheduling

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxListedTypes is enough for a launch to choose its 60 from, with some unavailable.
const maxListedTypes = 120

// plan writes out the simulation. Machines with equal planned pods and requirements become one demand, of at most one call's machines.
func (r *run) plan() Plan {
	plan := Plan{Unplaced: r.unplaced}
	indexes := map[string]int{}
	for _, h := range r.hosts {
		if len(h.added) == 0 {
			continue
		}
		plan.hosts = append(plan.hosts, h)
		where := Placement{Demand: -1}
		if h.node != nil {
			where.Node = h.node.Name
		}
		if h.machine != nil {
			where.Machine = h.machine.Name
		}
		if h.planned != nil {
			plannedPods := map[string]int{}
			for _, p := range h.added {
				plannedPods[p.Shape]++
			}
			pins := r.pinsOf(h)
			key := fmt.Sprint(h.planned.pool.Name, h.planned.offering.Name, h.planned.offering.CapacityType, plannedPods, pins)
			if i, known := indexes[key]; !known || plan.Demands[i].Count == state.MaxLaunch {
				indexes[key] = len(plan.Demands)
				d, o := r.demandOf(h, pins)
				d.Replicas = plannedPods
				plan.Demands, plan.Offerings = append(plan.Demands, d), append(plan.Offerings, o)
			}
			where.Demand = indexes[key]
			plan.Demands[where.Demand].Count++
		}
		for _, p := range h.added {
			where.Pod, where.Misfit = p, r.misfits[p]
			plan.Placed = append(plan.Placed, where)
		}
	}
	slices.SortFunc(plan.Placed, func(x, y Placement) int { return olderFirst(x.Pod, y.Pod) })
	slices.SortFunc(plan.Unplaced, func(x, y Unplaced) int { return olderFirst(x.Pod, y.Pod) })
	for i := range plan.Demands {
		plan.Demands[i].Allocations = []state.Allocation{{Count: plan.Demands[i].Count}}
	}
	plan.reserveHeadroom()
	return plan
}

// reserveHeadroom keeps room under each pool's limits for the later demands, so that a larger fallback type cannot use it up.
func (p *Plan) reserveHeadroom() {
	later := map[string]resources.Vector{}
	for i := range slices.Backward(p.Demands) {
		d, each := &p.Demands[i], uses(p.Offerings[i])
		d.ReservedHeadroom = later[d.Pool]
		later[d.Pool] = later[d.Pool].Plus(each.Times(d.Count))
	}
}

// pinsOf returns requirements that fix each label that a planned machine's pods or DaemonSets depend on, but for those of its type.
func (r *run) pinsOf(h *host) (pins []api.Requirement) {
	keys := slices.Clone(h.planned.topologyKeys)
	for _, rules := range h.planned.rules {
		for _, l := range rules.nodeLabels {
			keys = append(keys, l.Key)
		}
	}
	for _, d := range r.daemonSets {
		keys = append(keys, d.keys...)
	}
	for i := range keys {
		keys[i] = requirement.Canonical(keys[i])
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		switch value, present := h.label(key); {
		case key == corev1.LabelHostname, r.joining[key] != "", slices.Contains(requirement.TypeKeys, key):
		case present:
			pins = append(pins, api.Requirement{Key: key, Operator: api.In, Values: []string{value}})
		case requirement.WellKnown(key):
			pins = append(pins, api.Requirement{Key: key, Operator: api.DoesNotExist})
		}
	}
	return pins
}

// demandOf returns the demand for a planned machine, and the cheapest offering that meets it.
func (r *run) demandOf(h *host, pins []api.Requirement) (provisioning.Demand, *provisioning.Offering) {
	m, requests := h.planned, h.requests().Plus(h.planned.spare)
	d := r.demand(m.pool.Name, pins)
	d.Replaces = r.Replaces
	var suitable []*provisioning.Offering
	best, bestKind := m.offering, m.kind
	alternatives := r.alternatives(h)
	for _, k := range alternatives {
		if !requirement.Set(pins).Matches(k.labelled.Labels) {
			continue
		}
		k.cheapest(requests, func(o *provisioning.Offering) bool {
			if o.Available && (!o.Exotic || m.offering.Exotic) {
				suitable = append(suitable, o)
			}
			return false
		})
		// The machine may have fewer pods than the packer proposed.
		if o := k.cheapest(requests, func(o *provisioning.Offering) bool { return isCheaperStandIn(o, best) }); o != nil {
			best, bestKind = o, k
		}
	}
	d.Need, d.Extended, d.Exotic = bestKind.need(requests), bestKind.needExtended(h.extendedRequests()), best.Exotic
	if !r.mustListTypes(h) {
		return d, best
	}
	slices.SortStableFunc(suitable, func(x, y *provisioning.Offering) int { return cmp.Compare(x.Rank, y.Rank) })
	types := []string{best.Name}
	for _, o := range suitable {
		if len(types) < maxListedTypes && !slices.Contains(types, o.Name) {
			types = append(types, o.Name)
		}
	}
	d.Requirements = append(d.Requirements, api.Requirement{Key: requirement.InstanceType, Operator: api.In, Values: types})
	return d, best
}

// mustListTypes reports whether a demand's size and requirements would let a launch choose a type that does not suit its pods.
func (r *run) mustListTypes(h *host) bool {
	pool, volumes := h.planned.pool, r.ebsVolumesOf(h)
	return pool.corrected || slices.ContainsFunc(pool.kinds, func(k *kind) bool { return k.attachLimit() < volumes }) ||
		slices.ContainsFunc(requirement.TypeKeys, func(key string) bool { _, mentioned := r.mentions[key]; return mentioned })
}

// isCheaperStandIn reports whether an offering could be launched in place of the best so far, for less.
func isCheaperStandIn(o, best *provisioning.Offering) bool {
	return o.Available && o.CapacityType == best.CapacityType && o.Use().Eligible == best.Use().Eligible && o.Rank < best.Rank && (!o.Exotic || best.Exotic)
}
