package scheduling

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// topology holds the counts that one shape's spread and affinity depend on, as kube-scheduler's PreFilter does for a pod.
// It stays right while only that shape is placed, through its add.
type topology struct {
	rules   *rules
	spreads []spreadTally
	// affinity has a tally for each term of each group. antiAffinity has the shape's own terms, and those that repel it.
	affinity     [][]tally
	antiAffinity []tally
}

// tally counts the pods that a term selects in each of its domains.
type tally struct {
	key    string
	counts map[string]int
	// self is 1 if the shape being placed counts.
	self int
	// selectsDaemon tells which DaemonSets' pods count, of those that a host expects.
	selectsDaemon func(*shape) bool
}

type spreadTally struct {
	tally
	spread *spread
	// domains are those that the skew is measured over. It is nil if a new machine would be a new, empty domain.
	domains []string
	// promised counts the pods that are about to be bound.
	promised tally
}

func (t *tally) add(h *host, count int) {
	if value, present := h.label(t.key); present && count > 0 && (t.key != corev1.LabelHostname || !h.isProspect()) {
		t.counts[value] += count
	}
}

// at returns the count in a host's domain, and whether it has one.
func (t *tally) at(h *host) (int, bool) {
	value, present := h.label(t.key)
	if !present {
		return 0, false
	}
	count := t.counts[value]
	for _, daemon := range h.daemons {
		if t.selectsDaemon != nil && t.selectsDaemon(daemon) {
			count++
		}
	}
	return count, true
}

func (sim *simulation) topologyOf(r *rules) *topology {
	t := &topology{rules: r}
	for i := range r.spreads {
		t.spreads = append(t.spreads, sim.spreadTally(r, &r.spreads[i]))
	}
	for _, group := range r.affinity {
		var tallies []tally
		for _, term := range group {
			tallies = append(tallies, sim.tally(r.shape, sim.company(&term), term.key, group...))
		}
		t.affinity = append(t.affinity, tallies)
	}
	for _, term := range r.antiAffinity {
		t.antiAffinity = append(t.antiAffinity, sim.tally(r.shape, boundCount.withTerminating, term.key, term))
	}
	for _, other := range sim.shapes.repellersOf(r.shape) {
		for _, term := range other.antiAffinity {
			if other != r.shape && sim.selects(r.shape, term) {
				repelled := tally{key: term.key, counts: map[string]int{}, selectsDaemon: func(daemon *shape) bool { return daemon == other }}
				sim.eachHostOf(other, boundCount.withTerminating, repelled.add)
				t.antiAffinity = append(t.antiAffinity, repelled)
			}
		}
	}
	return t
}

// company tells which pods meet an affinity. A plan may count on a nominated pod, but a binding cannot be taken back.
func (sim *simulation) company(t *term) func(boundCount) int {
	switch {
	case t.isSharedClaim():
		return boundCount.withoutTerminating // the volume is detached once they have gone
	case sim.prospects == nil:
		return boundCount.withoutNominated
	}
	return boundCount.withTerminating
}

// tally counts the pods that all of the terms select.
func (sim *simulation) tally(placing *shape, counted func(boundCount) int, key string, terms ...term) tally {
	t := tally{key: key, counts: map[string]int{}, selectsDaemon: func(daemon *shape) bool { return sim.selects(daemon, terms...) }}
	if sim.selects(placing, terms...) {
		t.self = 1
	}
	for _, s := range sim.selected(terms...) {
		sim.eachHostOf(s, counted, t.add)
	}
	return t
}

func (sim *simulation) spreadTally(r *rules, s *spread) spreadTally {
	t := spreadTally{
		tally: tally{key: s.key, counts: map[string]int{}}, promised: tally{key: s.key, counts: map[string]int{}},
		spread: s, domains: sim.domainsOf(r, s),
	}
	if sim.selects(r.shape, s.term) {
		t.self = 1
	}
	if s.selector.Empty() { // kube-scheduler counts no pod for an empty selector
		return t
	}
	for _, other := range sim.selected(s.term) {
		sim.eachHostOf(other, boundCount.withoutTerminating, func(h *host, count int) {
			if r.spreadsOver(s, h) {
				t.add(h, count)
			}
		})
		for h, count := range sim.promised[other] {
			if r.spreadsOver(s, h) {
				t.promised.add(h, count)
			}
		}
	}
	return t
}

// spreadsOver reports whether a host and its pods count for a spread.
func (r *rules) spreadsOver(s *spread, h *host) bool {
	for i := range r.spreads {
		if _, present := h.label(r.spreads[i].key); !present && (r.spreads[i].required || &r.spreads[i] == s) {
			return false
		}
	}
	return (!s.honoursAffinity || r.selects(h)) && (!s.honoursTaints || untolerated(r.shape, h.taints, false) == nil)
}

// domainsOf lists the domains that a spread is over: those of the hosts and, when planning, those that pools could add for the pod.
func (sim *simulation) domainsOf(r *rules, s *spread) []string {
	if s.key == corev1.LabelHostname && sim.prospects != nil {
		return nil
	}
	// Most shapes share an answer, which takes a look at every host.
	question := []any{s.key, s.honoursAffinity, s.honoursTaints, r.spec.NodeSelector, r.shape.affinity().NodeAffinity, r.spec.Tolerations}
	for _, other := range r.spreads {
		question = append(question, other.key, other.required)
	}
	key, _ := json.Marshal(question) // these always encode
	if known, ok := sim.domains[string(key)]; ok {
		return known
	}
	values := map[string]bool{}
	note := func(h *host) {
		if value, _ := h.label(s.key); !values[value] && r.spreadsOver(s, h) {
			values[value] = true
		}
	}
	for _, h := range sim.hosts {
		if h.node != nil || sim.prospects != nil {
			note(h)
		}
	}
	if sim.prospects != nil {
		for _, h := range sim.prospects() {
			if r.selects(h) && untolerated(r.shape, h.taints, false) == nil {
				note(h)
			}
		}
	}
	sim.domains[string(key)] = slices.Collect(maps.Keys(values))
	return sim.domains[string(key)]
}

// least returns the count that the skew is measured from.
func (t *spreadTally) least() int {
	least, domains := math.MaxInt, len(t.domains)
	for _, domain := range t.domains {
		least = min(least, t.counts[domain]+t.promised.counts[domain])
	}
	for domain := range t.promised.counts {
		if !slices.Contains(t.domains, domain) {
			domains++
		}
	}
	if len(t.domains) == 0 || domains < t.spread.minDomains {
		return 0
	}
	return least
}

func (t *topology) refuses(h *host) refusal {
	for i := range t.spreads {
		s := &t.spreads[i]
		if count, inDomain := s.at(h); !inDomain || count+s.self-s.least() > s.spread.maxSkew {
			return refusedBySpread
		}
	}
	for i := range t.antiAffinity {
		if count, _ := t.antiAffinity[i].at(h); count > 0 || h.unknown(t.antiAffinity[i].key) {
			return refusedByAntiAffinity
		}
	}
	for i, group := range t.affinity {
		switch {
		case attracts(group, h):
		case t.rules.affinity[i][0].isSharedClaim():
			return refusedBySharedClaim
		default:
			return refusedByAffinity
		}
	}
	return ""
}

// attracts reports whether a host meets a group of affinity terms. The first of a set of pods that attract each other may go anywhere.
func attracts(group []tally, h *host) bool {
	met, first := true, group[0].self == 1
	for i := range group {
		count, inDomain := group[i].at(h)
		if !inDomain {
			return false
		}
		met, first = met && count > 0, first && len(group[i].counts) == 0
	}
	return met || first
}

// add counts one more pod of the shape on a host.
func (t *topology) add(h *host) {
	for i := range t.spreads {
		if s := &t.spreads[i]; !s.spread.selector.Empty() {
			s.add(h, s.self)
		}
	}
	for _, group := range append(slices.Clip(t.affinity), t.antiAffinity) {
		for i := range group {
			group[i].add(h, group[i].self)
		}
	}
}

// crowding returns how many of the pods that the shape spreads with are in a host's domains.
func (t *topology) crowding(h *host) (total int) {
	for i := range t.spreads {
		count, _ := t.spreads[i].at(h)
		total += count
	}
	return total
}
