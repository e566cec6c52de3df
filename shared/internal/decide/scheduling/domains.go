package scheduling

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
)

// item is pods of one workload that may go on the same kinds of machine. The packer places items.
type item struct {
	*workload
	// kinds is ordered by the price of a machine for one pod.
	kinds []*kind
	// chosen stand for the pods, by their age. Any of the workload's may take their place.
	chosen []*Pod
}

// assignDomains divides the workloads' pods into items. A pod that is counted by a topology key is held to one of its domains,
// such as a zone, so that the packer need not know of spread or affinity. Where that opens up existing room for a pod, it is placed there.
func (r *run) assignDomains(p *pool, tier tier, workloads []*workload) (items []*item) {
	// Each workload is worked on as a copy, whose pods are those that have no domain yet.
	var copies []*workload
	byCopy := map[*workload][]*item{}
	for _, w := range workloads {
		if w.done() || w.rules().needsCompany() {
			continue
		}
		if domains := r.domainsFor(p, tier, w); len(domains) > 0 {
			copies = append(copies, new(*w))
			byCopy[copies[len(copies)-1]], items = domains, append(items, domains...)
		}
	}
	untilStuck(copies, func(left *workload) { r.assign(left, byCopy[left]) })
	for _, it := range items {
		deleteInner(r.placed, it.shape, &it.kinds[0].host)
	}
	return slices.DeleteFunc(items, func(it *item) bool { return len(it.chosen) == 0 })
}

// domainsFor returns an empty item for each combination of domains in which the pool could launch for a workload, the cheapest first.
func (r *run) domainsFor(p *pool, tier tier, w *workload) (items []*item) {
	limits := p.ceiling
	prices := map[*kind]int64{}
	var kinds []*kind
	for _, k := range p.kinds {
		if w.rules().suits(&k.host) != "" || r.shares(&k.host, w.pods[0]) != "" {
			continue
		}
		if o := k.cheapest(w.shape.requests, func(o *provisioning.Offering) bool { return tier(o) && covers(&limits, new(uses(o))) }); o != nil {
			prices[k], kinds = o.Rank, append(kinds, k)
		}
	}
	slices.SortStableFunc(kinds, func(x, y *kind) int { return cmp.Compare(prices[x], prices[y]) })
	byDomains := map[string]*item{}
	for _, k := range kinds {
		var domains strings.Builder
		for _, key := range w.topologyKeys {
			value, _ := k.label(key)
			domains.WriteString(value + ",")
		}
		it := byDomains[domains.String()]
		if it == nil {
			it = &item{workload: w}
			byDomains[domains.String()], items = it, append(items, it)
		}
		it.kinds = append(it.kinds, k)
	}
	return items
}

// assign gives each pod that is left of a workload the least crowded domain that its rules allow.
func (r *run) assign(left *workload, items []*item) {
	w, t := items[0].workload, r.topologyOf(left.rules())
	var room []*host
	if len(t.spreads) > 0 {
		room = r.roomFor(t.rules)
	}
	for !left.done() {
		if h := r.choose(&room, w.pods[0], t); h != nil {
			left.take()
			r.put(h, w, t)
			continue
		}
		var best *item
		for _, it := range items {
			// The kinds of a domain differ only in what their DaemonSets do to the pod.
			allowed := func(k *kind) bool { return t.refuses(&k.host) == "" }
			if len(it.chosen) == 0 && slices.ContainsFunc(it.kinds, allowed) {
				it.kinds = slices.DeleteFunc(it.kinds, func(k *kind) bool { return !allowed(k) })
			}
			if allowed(it.kinds[0]) && (best == nil || t.crowding(&it.kinds[0].host) < t.crowding(&best.kinds[0].host)) {
				best = it
			}
		}
		if best == nil {
			return
		}
		best.chosen = append(best.chosen, left.take())
		inner(r.placed, w.shape)[&best.kinds[0].host]++
		t.add(&best.kinds[0].host)
	}
}
