package scheduling

import (
	"slices"
	"sort"

	"github.com/bits-and-blooms/bitset"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/binpack"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// packing is a problem for the packer, with what its indexes stand for.
type packing struct {
	binpack.Problem
	items []*item
	bins  []bin
}

type bin struct {
	kind     *kind
	offering *provisioning.Offering
}

// pack has the packer propose machines for the workloads, and keeps those of its placements that pass the filters.
func (r *run) pack(p *pool, tier tier, workloads []*workload) {
	items := r.assignDomains(p, tier, workloads)
	if len(items) == 0 {
		return
	}
	problem := r.packingOf(p, tier, items)
	groups := binpack.Solve(problem.Problem)
	if p.ceiling != resources.Limits(nil) && !problem.solvedBy(groups) {
		groups = problem.oldestThatFit()
		r.full[p.Name] = true
	}
	r.adopt(p, problem, groups, tier)
}

func (r *run) packingOf(p *pool, tier tier, items []*item) *packing {
	problem := &packing{items: items, Problem: binpack.Problem{Headroom: r.headroom(p), Caps: r.capsOf(items), Quick: r.Quick}}
	binsOf := map[*kind]*bitset.BitSet{}
	for _, it := range items {
		allowed := new(bitset.BitSet)
		for _, k := range it.kinds {
			if binsOf[k] == nil {
				binsOf[k] = problem.addBins(k, tier)
			}
			allowed.InPlaceUnion(binsOf[k])
		}
		extended := it.shape.extended
		if n := it.required.volumes.attached[ebsDriver]; n > 0 {
			extended = extended.Plus(resources.Extended{ebsAttachments: int64(n)})
		}
		problem.Items = append(problem.Items, binpack.Item{Size: it.shape.requests, Extended: extended, Count: len(it.chosen), Bins: allowed})
	}
	r.addSurcharges(p, problem)
	return problem
}

// addBins adds a kind's offerings, and returns their indexes.
func (p *packing) addBins(k *kind, tier tier) *bitset.BitSet {
	indexes, daemons := new(bitset.BitSet), k.need(resources.Vector{})
	extended := k.extended.Minus(extendedOf(k.daemons)).Plus(resources.Extended{ebsAttachments: int64(k.attachLimit())})
	p.Bins = slices.Grow(p.Bins, len(k.offerings)/2)
	seen := map[*instancetype.Type]bool{} // a type's dearer zones add nothing
	for _, o := range k.offerings {
		if seen[o.Type] || !tier(o) || !covers(&o.Allocatable, &daemons) {
			continue
		}
		seen[o.Type] = true
		b := binpack.Bin{Holds: o.Allocatable.Minus(daemons), Extended: extended, Price: o.Rank, Uses: uses(o)}
		indexes.Set(uint(len(p.Bins)))
		p.Bins, p.bins = append(p.Bins, b), append(p.bins, bin{k, o})
	}
	return indexes
}

// capsOf turns the rules about single machines into caps: anti-affinity and spread by hostname, host ports, and local volumes.
func (r *run) capsOf(items []*item) (caps []binpack.Cap) {
	itemsOf := map[*shape][]int{}
	for i, it := range items {
		itemsOf[it.shape] = append(itemsOf[it.shape], i)
	}
	for i, it := range items {
		if itemsOf[it.shape][0] != i {
			continue
		}
		// A pod may join a machine that has up to others of the members.
		limit := func(members []*shape, others int) {
			c := binpack.Cap{Owners: itemsOf[it.shape], Max: others}
			for _, s := range members {
				for _, member := range itemsOf[s] {
					c.Members = append(c.Members, binpack.Replicas{Item: member, Count: 1})
				}
			}
			if slices.Contains(members, it.shape) {
				c.Max++
			}
			caps = append(caps, c)
		}
		for _, t := range it.rules().antiAffinity {
			if t.key == corev1.LabelHostname {
				limit(r.selected(t), 0)
			}
		}
		for _, s := range it.rules().spreads {
			if s.key == corev1.LabelHostname && r.selects(it.shape, s.term) {
				limit(r.selected(s.term), s.maxSkew-1)
			} else if s.key == corev1.LabelHostname {
				limit(r.selected(s.term), s.maxSkew)
			}
		}
		for _, port := range it.shape.ports() {
			var clashing []*shape
			for s := range itemsOf {
				if s.holdsPort(port) {
					clashing = append(clashing, s)
				}
			}
			limit(clashing, 0)
		}
	}
	return append(caps, r.localVolumeCaps(items)...)
}

func (p *packing) solvedBy(groups []binpack.Group) bool {
	left := 0
	for _, it := range p.Items {
		left += it.Count
	}
	for _, g := range groups {
		for _, replicas := range g.Planned {
			left -= g.Count * replicas.Count
		}
	}
	return left == 0
}

// oldestThatFit packs the longest run of the oldest pods that the limits allow, so that no newcomer passes a pod that waits.
func (p *packing) oldestThatFit() (groups []binpack.Group) {
	type waiting struct {
		pod  *Pod
		item int
	}
	var line []waiting
	for i, it := range p.items {
		for _, pod := range it.chosen {
			line = append(line, waiting{pod, i})
		}
	}
	slices.SortFunc(line, func(x, y waiting) int { return olderFirst(x.pod, y.pod) })
	p.Quick = true
	sort.Search(len(line), func(last int) (tooMany bool) {
		for i := range p.Items {
			p.Items[i].Count = 0
		}
		for _, w := range line[:last+1] {
			p.Items[w.item].Count++
		}
		tried := binpack.Solve(p.Problem)
		if p.solvedBy(tried) {
			groups = tried
		}
		return !p.solvedBy(tried)
	})
	return groups
}

// adopt plans the proposed machines for as long as their tier allows them, and places each of their pods that passes the filters.
func (r *run) adopt(p *pool, problem *packing, groups []binpack.Group, tier tier) {
	first := len(r.hosts)
	proposed := map[*workload][]*host{} // a host for each pod
	var workloads []*workload
	for _, g := range groups {
		b := problem.bins[g.Bin]
		for i := 0; i < g.Count && tier(b.offering); i++ {
			h := r.newHost(p, b.kind, b.offering)
			for _, replicas := range g.Planned {
				w := problem.items[replicas.Item].workload
				if proposed[w] == nil {
					workloads = append(workloads, w)
				}
				proposed[w] = append(proposed[w], slices.Repeat([]*host{h}, replicas.Count)...)
			}
		}
	}
	untilStuck(workloads, func(w *workload) {
		t := r.topologyOf(w.rules())
		for before := 0; before != len(proposed[w]); { // a spread takes its domains in turn
			before = len(proposed[w])
			proposed[w] = slices.DeleteFunc(proposed[w], func(h *host) bool {
				fits := !w.done() && r.refuses(h, w.pods[0], t) == ""
				if fits {
					r.put(h, w, t)
				}
				return fits
			})
		}
	})
	kept := r.hosts[:first]
	for _, h := range r.hosts[first:] {
		if len(h.added) > 0 {
			kept = append(kept, h)
		} else {
			r.release(h)
		}
	}
	r.hosts = kept
}
