package scheduling

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// planned is a machine that the simulation would launch.
type planned struct {
	pool     *pool
	kind     *kind
	offering *provisioning.Offering
	// rules are those of its pods. topologyKeys are the labels by which they have been counted, and so must not change.
	rules        []*rules
	topologyKeys []string
	// spare is room that it must have besides, for pods that are expected.
	spare resources.Vector
}

func (m *planned) relyOn(r *rules, topologyKeys []string) {
	if !slices.Contains(m.rules, r) {
		m.rules = append(m.rules, r)
		m.topologyKeys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.topologyKeys, topologyKeys))))
	}
}

// tier tells which offerings one round of packing may use.
type tier func(*provisioning.Offering) bool

// launchIn plans machines in one pool for what it can take of the workloads: in reservations, under commitments,
// on-demand if spot has come up short, and then of any kind. prepaidOnly stops it after the first two.
func (r *run) launchIn(p *pool, prepaidOnly bool, workloads []*workload) {
	if len(p.kinds) == 0 || p.isExhausted() || provisioning.BehindOthers(r.tx, p.Pool, r.demand(p.Name, nil)) {
		return
	}
	tierOf := r.tiers(p, workloads)
	if len(r.tx.Class(p.ClassName()).Status.CapacityReservations) > 0 {
		r.launchTier(p, tierOf(compute.Reserved), workloads)
	}
	r.fillCommitments(p, tierOf(compute.OnDemand), workloads)
	if prepaidOnly {
		return
	}
	before := len(r.hosts)
	if r.input.History.SpotLast {
		r.launchTier(p, tierOf(compute.OnDemand), workloads)
	}
	r.launchTier(p, tierOf(compute.Spot, compute.OnDemand), workloads)
	r.coverRest(p, tierOf(compute.OnDemand), r.hosts[before:])
}

// isExhausted reports whether a pool's limits left no room for any machine before the simulation began.
func (p *pool) isExhausted() bool {
	return !slices.ContainsFunc(p.kinds, func(k *kind) bool {
		return slices.ContainsFunc(k.offerings, func(o *provisioning.Offering) bool {
			need := uses(o)
			return !slices.ContainsFunc(p.limits, func(l state.Limit) bool { return !covers(&l.Room, &need) })
		})
	})
}

func (r *run) launchTier(p *pool, tier tier, workloads []*workload) {
	for progress := true; progress && !r.full[p.Name]; {
		before := countPods(workloads)
		r.pack(p, tier, workloads)
		r.grow(p, tier, workloads)
		// The pods that were just placed may be the company that others were waiting for.
		untilStuck(slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return len(w.required.affinity) == 0 }), r.fillRoom)
		progress = countPods(workloads) < before && countPods(workloads) > 0
	}
}

func countPods(workloads []*workload) (n int) {
	for _, w := range workloads {
		n += len(w.pods)
	}
	return n
}

// tiers returns a function that gives the tier of some capacity types.
func (r *run) tiers(p *pool, workloads []*workload) func(...compute.CapacityType) tier {
	// Metal and accelerated types are for the pods that no plain type suits, even one that is unavailable or has refused them.
	special := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool {
		return slices.ContainsFunc(p.kinds, func(k *kind) bool {
			return w.rules().suitsOnPaper(&k.host) && k.hasExtendedFor(w.shape) && k.cheapest(w.shape.requests, isPlain) != nil
		})
	})
	needed := map[*provisioning.Offering]bool{}
	for _, w := range special {
		for _, k := range p.kinds {
			if w.rules().suits(&k.host) == "" && k.hasExtendedFor(w.shape) {
				k.cheapest(w.shape.requests, func(o *provisioning.Offering) bool { needed[o] = true; return false })
			}
		}
	}
	return func(capacities ...compute.CapacityType) tier {
		return func(o *provisioning.Offering) bool {
			return slices.Contains(capacities, o.CapacityType) && (!o.Exotic || o.Reservation != nil || needed[o]) && r.mayLaunch(o)
		}
	}
}

func isPlain(o *provisioning.Offering) bool { return !o.Exotic }

func (r *run) mayLaunch(o *provisioning.Offering) bool {
	return o.Available && (o.Reservation == nil || r.slots[o.Reservation.ID] < o.Reservation.AvailableInstanceCount)
}

// newHost returns a planned machine, which counts against the pool's limits until it is given up.
func (r *run) newHost(p *pool, k *kind, o *provisioning.Offering) *host {
	h := &host{planned: &planned{pool: p}}
	r.serial++
	r.become(h, fmt.Sprint("new machine ", r.serial), k, o)
	r.hosts = append(r.hosts, h)
	return h
}

// become changes a planned machine's offering.
func (r *run) become(h *host, name string, k *kind, o *provisioning.Offering) {
	r.release(h)
	h.labelled, h.taints, h.daemons, h.extended = k.named(name), k.taints, k.daemons, k.extended
	h.free = o.Allocatable.Minus(k.need(h.requests()))
	h.planned.kind, h.planned.offering, h.ebsLimit = k, o, k.ebsLimit
	r.charge(h.planned, 1)
}

// release stops counting a planned machine against limits.
func (r *run) release(h *host) {
	if h.planned.offering != nil {
		r.charge(h.planned, -1)
	}
}

func (r *run) charge(m *planned, sign int) {
	for _, l := range m.pool.limits {
		r.charged[l.Queue] = r.charged[l.Queue].Plus(uses(m.offering).Times(sign))
	}
	if reservation := m.offering.Reservation; reservation != nil {
		r.slots[reservation.ID] += sign
	}
	r.coverage.Add(m.offering.Use(), sign)
}

// headroom is what a pool's limits and quotas leave after the planned machines.
func (r *run) headroom(p *pool) resources.Vector {
	room := resources.Limits(nil)
	for _, l := range p.limits {
		room = room.Min(l.Room.Minus(r.charged[l.Queue]))
	}
	return room
}

// requests totals the pods that the simulation has placed on a host.
func (h *host) requests() (total resources.Vector) {
	for _, p := range h.added {
		total = total.Plus(p.shape.requests)
	}
	return total
}

// alternatives returns the kinds that a planned machine could be of with the pods that it has.
func (r *run) alternatives(h *host) []*kind {
	m, extended, volumes := h.planned, h.extendedRequests(), r.ebsVolumesOf(h)
	return slices.DeleteFunc(slices.Clone(m.pool.kinds), func(k *kind) bool {
		return k != m.kind && (!sameLabels(&k.host, h, m.topologyKeys) || k.attachLimit() < volumes || !k.extended.Covers(k.needExtended(extended)) ||
			slices.ContainsFunc(m.rules, func(rules *rules) bool { return rules.suits(&k.host) != "" || r.mindsDaemons(rules, k, m.kind) }))
	})
}

// mindsDaemons reports whether a DaemonSet that only one of two kinds has bears on some rules, by its ports or labels.
func (r *run) mindsDaemons(rules *rules, x, y *kind) bool {
	return slices.ContainsFunc(slices.Concat(x.daemons, y.daemons), func(d *shape) bool {
		if slices.Contains(x.daemons, d) && slices.Contains(y.daemons, d) {
			return false
		}
		return slices.ContainsFunc(rules.ports(), d.holdsPort) ||
			slices.ContainsFunc(rules.terms(), func(t term) bool { return r.selects(d, t) }) ||
			slices.ContainsFunc(d.antiAffinity, func(t term) bool { return r.selects(rules.shape, t) })
	})
}

func sameLabels(x, y *host, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		xValue, xPresent := x.label(key)
		yValue, yPresent := y.label(key)
		return xValue != yValue || xPresent != yPresent
	})
}
