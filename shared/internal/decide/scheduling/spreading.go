package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// A preference for keeping replicas on different hosts is worth a few machines, and not one for each pod.
// Two outlive the loss of a machine. Anti-affinity is what quorums ask for, and they need three.
const (
	machinesForSpread       = 2
	machinesForAntiAffinity = 3
)

// partsReplicas reports whether a term is about keeping a shape's own pods on different hosts.
func (c *Cluster) partsReplicas(s *shape, t term) bool {
	return t.key == corev1.LabelHostname && !t.selector.Empty() && c.selects(s, t)
}

// overMachines loosens a spread by hostname until so many machines can hold all its pods.
func (c *Cluster) overMachines(s spread, machines int) spread {
	pods := 0
	for _, selected := range c.selected(s.term) {
		pods += selected.pods
	}
	s.maxSkew, s.loosened = max(s.maxSkew, (pods+machines-1)/machines), true
	return s
}

// placing is the rules under which pods were placed, and the labels by which they were counted.
type placing struct {
	*rules
	topologyKeys []string
}

// parting moves and swaps pods between the planned machines, none of which grows.
type parting struct {
	*run
	planned []*host
	// movable holds the shapes whose place on one machine or another matters to no rule but a preference of their own.
	movable map[*shape]bool
	// tries bounds the work.
	tries int
}

// maxPartingTries is a few milliseconds of work.
const maxPartingTries = 20_000

// partReplicas does for the new machines what kube-scheduler's default spreading would have done, as far as that costs nothing.
// No machine keeps more than half of a ReplicaSet's or StatefulSet's pods. Pods that prefer different hosts are parted further.
func (r *run) partReplicas() {
	p := parting{run: r, planned: slices.DeleteFunc(slices.Clone(r.hosts), func(h *host) bool { return h.planned == nil }), tries: maxPartingTries}
	if len(p.planned) < 2 {
		return
	}
	p.findMovable()
	shrunk := false
	for _, s := range slices.SortedFunc(maps.Keys(p.movable), func(x, y *shape) int { return cmp.Or(cmp.Compare(x.pods, y.pods), cmp.Compare(x.key, y.key)) }) {
		for _, from := range p.planned {
			for p.count(from, s) > p.fairShare(s) && p.tries > 0 {
				if !shrunk {
					shrunk = true
					p.shrink()
				}
				if !p.relieve(from, s) {
					break
				}
			}
		}
	}
}

func (p *parting) findMovable() {
	p.movable = map[*shape]bool{}
	for s := range p.placedBy {
		p.movable[s] = len(s.ports())+len(s.spec.Volumes)+len(s.extended) == 0
	}
	pin := func(owner *shape, terms []term) {
		for _, t := range terms {
			if t.key == corev1.LabelHostname {
				for _, s := range append(p.selected(t), owner) {
					p.movable[s] = false
				}
			}
		}
	}
	for _, h := range p.planned {
		for _, rules := range h.planned.rules {
			own := *rules
			own.spreads = slices.DeleteFunc(slices.Clone(own.spreads), func(s spread) bool { return s.loosened })
			pin(rules.shape, own.terms())
		}
	}
	for _, s := range p.shapes.repellers {
		pin(s, s.antiAffinity)
	}
	maps.DeleteFunc(p.movable, func(_ *shape, movable bool) bool { return !movable })
}

// shrink takes from each machine the room that only a dearer type than its pods need would have.
func (p *parting) shrink() {
	for _, h := range p.planned {
		m := h.planned
		best, bestKind := m.offering, m.kind
		for _, k := range p.alternatives(h) {
			if o := k.cheapest(h.requests(), func(o *provisioning.Offering) bool { return isCheaperStandIn(o, best) }); o != nil {
				best, bestKind = o, k
			}
		}
		h.free = h.free.Min(best.Allocatable.Minus(bestKind.need(h.requests())))
	}
}

func (p *parting) count(h *host, s *shape) int { return p.placed[s][h] }

// fairShare is the most pods of a shape that one machine should have.
func (p *parting) fairShare(s *shape) int {
	switch {
	case slices.ContainsFunc(p.placedBy[s].spreads, func(s spread) bool { return s.loosened }):
		return 1
	case s.controller.kind == "ReplicaSet" || s.controller.kind == "StatefulSet":
		return max(s.pods+1, 2) / 2
	}
	return max(s.pods, 1)
}

// relieve moves one pod of a shape to a machine that has fewer, in exchange for other pods if need be. It reports whether it could.
func (p *parting) relieve(from *host, s *shape) bool {
	for _, to := range slices.SortedStableFunc(slices.Values(p.planned), func(x, y *host) int { return cmp.Compare(p.count(x, s), p.count(y, s)) }) {
		if p.tries--; p.tries < 0 || p.count(to, s)+1 >= p.count(from, s) {
			return false
		}
		if !p.mayMove(s, from, to) {
			continue
		}
		if covers(&to.free, &s.requests) {
			p.move(s, 1, from, to)
			return true
		}
		if p.swap(s, from, to) {
			return true
		}
	}
	return false
}

// swap exchanges some pods of a shape for some of another, as long as neither ends up more crowded than the shape was.
func (p *parting) swap(s *shape, from, to *host) bool {
	for i, pod := range to.added {
		other := pod.shape
		if other == s || i > 0 && to.added[i-1].shape == other || !p.mayMove(other, to, from) {
			continue
		}
		for out := 1; p.count(to, s)+out < p.count(from, s); out++ {
			for in := 1; in <= p.count(to, other) && p.count(from, other)+in <= max(p.fairShare(other), p.count(to, other)-1); in++ {
				if p.tries--; p.tries < 0 {
					return false
				}
				if gain := s.requests.Times(out).Minus(other.requests.Times(in)); covers(&to.free, &gain) && covers(&from.free, new(resources.Vector{}.Minus(gain))) {
					p.move(s, out, from, to)
					p.move(other, in, to, from)
					return true
				}
			}
		}
	}
	return false
}

// mayMove reports whether a pod would be as well off on another machine, room aside.
func (p *parting) mayMove(s *shape, from, to *host) bool {
	if !p.movable[s] || from.planned.pool != to.planned.pool || !sameLabels(from, to, p.placedBy[s].topologyKeys) {
		return false
	}
	return !slices.ContainsFunc(from.planned.rules, func(r *rules) bool {
		return r.shape == s && (r.suits(to) != "" || p.mindsDaemons(r, from.planned.kind, to.planned.kind))
	})
}

func (p *parting) move(s *shape, count int, from, to *host) {
	for range count {
		i := slices.IndexFunc(from.added, func(pod *Pod) bool { return pod.shape == s })
		p.add(to, from.added[i])
		from.added, from.free = slices.Delete(from.added, i, i+1), from.free.Plus(s.requests)
		p.placed[s][from]--
	}
	for _, r := range from.planned.rules {
		if r.shape == s {
			to.planned.relyOn(r, p.placedBy[s].topologyKeys)
		}
	}
}
