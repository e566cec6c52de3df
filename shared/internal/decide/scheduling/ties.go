package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Pods are tied if one must run near another: by a required affinity, or by a ReadWriteOnce claim that they share. The follower can
// be placed only after its leader. So one pod of the leader is placed where its followers, with their volumes and selectors, can go too.

// tie is a workload that must be in the same domain as another.
type tie struct {
	follower *workload
	key      string
}

// followers is what a leader's place must leave possible.
type followers struct {
	// sameHost must run on the leader's machine, where they need room.
	sameHost []*rules
	room     resources.Vector
	// domains holds where each of the others could run.
	domains []domainSet
}

type domainSet struct {
	key    string
	values map[string]bool
}

// suit reports whether the followers could join a leader on a host. On an open Node kube-scheduler places the leader, and does not ask.
func (f *followers) suit(h *host) bool {
	if f == nil || h.isOpen() {
		return true
	}
	return !slices.ContainsFunc(f.sameHost, func(r *rules) bool { return r.suits(h) != "" }) &&
		!slices.ContainsFunc(f.domains, func(d domainSet) bool { value, _ := h.label(d.key); return !d.values[value] })
}

// roomOn returns what a pod of the rules needs on a host. The first pod of a leader also needs its followers' room.
func (r *rules) roomOn(h *host) resources.Vector {
	if r.followers == nil || h.isOpen() {
		return r.requests
	}
	begun := slices.ContainsFunc(h.added, func(p *Pod) bool {
		return p.shape == r.shape || slices.ContainsFunc(r.followers.sameHost, func(f *rules) bool { return f.shape == p.shape })
	})
	if begun {
		return r.requests
	}
	return r.requests.Plus(r.followers.room)
}

// tieTogether gives leaders their followers. It returns the workloads, led by the single pods that it has split off to lead.
func (r *run) tieTogether(workloads []*workload) []*workload {
	ties := r.findTies(workloads)
	var split []*workload
	for _, w := range workloads {
		replicas := len(w.pods)
		var own []tie
		for _, t := range ties[w] {
			switch f := r.followersOf(w, []tie{t}, ties, replicas); {
			case f == nil:
			case len(w.pods) == 1 || w.required.keepsTogether(r.Cluster):
				own = append(own, t)
			default:
				leader := *w
				leader.pods = []*Pod{w.take()}
				leader.lead(f)
				split = append(split, &leader)
			}
		}
		if len(own) > 0 {
			w.lead(r.followersOf(w, own, ties, min(replicas, len(w.pods))))
		}
	}
	return append(split, workloads...)
}

// lead makes a workload heed its followers, and as a last resort go without them.
func (w *workload) lead(f *followers) {
	plain := w.relaxations
	w.relaxations = nil
	for _, r := range plain {
		leading := *r
		leading.followers = f
		w.relaxations = append(w.relaxations, &leading)
	}
	w.relaxations = append(w.relaxations, w.required)
}

// keepsTogether reports whether the shape's own pods attract each other, so that the first decides for all.
func (r *rules) keepsTogether(c *Cluster) bool {
	return slices.ContainsFunc(r.affinity, func(group []term) bool { return c.selects(r.shape, group...) })
}

// findTies returns each leader's ties, and numbers the groups of tied workloads.
func (r *run) findTies(workloads []*workload) map[*workload][]tie {
	ties := map[*workload][]tie{}
	for i, follower := range workloads {
		for _, group := range follower.required.affinity {
			for _, leader := range r.leadersOf(follower, group, workloads) {
				for _, t := range group {
					ties[leader] = append(ties[leader], tie{follower, t.key})
				}
				joinGroups(workloads, follower, leader, i+1)
			}
		}
	}
	return ties
}

func joinGroups(workloads []*workload, x, y *workload, unused int) {
	x.group = cmp.Or(x.group, unused)
	if other := y.group; other != 0 && other != x.group {
		for _, w := range workloads {
			if w.group == other {
				w.group = x.group
			}
		}
	}
	y.group = x.group
}

// byGroup returns the groups of tied workloads, and then all the others. Each group is placed in one go, so that nothing takes its room.
func byGroup(workloads []*workload) (groups [][]*workload) {
	numbered := map[int][]*workload{}
	for _, w := range workloads {
		numbered[w.group] = append(numbered[w.group], w)
	}
	for _, n := range slices.Backward(slices.Sorted(maps.Keys(numbered))) {
		groups = append(groups, numbered[n])
	}
	return groups
}

// leadersOf returns the workloads that must leave a place for a follower, to meet one group of its terms.
func (r *run) leadersOf(follower *workload, group []term, workloads []*workload) []*workload {
	selected := r.selected(group...)
	leaders := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return !slices.Contains(selected, w.shape) })
	if len(leaders) == 0 || slices.Contains(leaders, follower) {
		return leaders // pods that attract each other follow whichever is placed first
	}
	t := r.topologyOf(follower.required)
	if slices.ContainsFunc(slices.Concat(r.roomFor(follower.required), r.launchable()), func(h *host) bool { return follower.required.suits(h) == "" && t.attractsTo(h) }) {
		return nil
	}
	// One leader is enough.
	slices.SortStableFunc(leaders, func(x, y *workload) int { return compareBool(r.couldShare(y, follower), r.couldShare(x, follower)) })
	return leaders[:1]
}

func (r *run) couldShare(x, y *workload) bool {
	return slices.ContainsFunc(r.launchable(), func(h *host) bool { return x.required.suits(h) == "" && y.required.suits(h) == "" })
}

// followersOf gathers a leader's followers, and theirs, which are divided between some replicas. It returns nil if they ask nothing of it.
func (r *run) followersOf(leader *workload, direct []tie, ties map[*workload][]tie, replicas int) *followers {
	f, seen := &followers{}, map[tie]bool{}
	for queue := slices.Clone(direct); len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		if seen[t] {
			continue
		}
		seen[t] = true
		w := t.follower
		switch {
		case t.key != corev1.LabelHostname:
			f.domains = append(f.domains, r.narrowerDomains(w, leader, t.key)...)
		case w == leader:
			f.sameHost, f.room = append(f.sameHost, w.required), f.room.Plus(w.shape.requests.Times(len(w.pods)-1))
		case leader.required.keepsTogether(r.Cluster):
			f.sameHost, f.room = append(f.sameHost, w.required), f.room.Plus(w.shape.requests.Times(len(w.pods)))
		default:
			f.sameHost, f.room = append(f.sameHost, w.required), f.room.Plus(w.shape.requests.Times((len(w.pods)+replicas-1)/replicas))
		}
		for _, next := range ties[w] {
			if t.key != corev1.LabelHostname {
				next.key = t.key
			}
			queue = append(queue, next)
		}
	}
	if len(f.sameHost)+len(f.domains) == 0 {
		return nil
	}
	return f
}

// narrowerDomains returns the domains that a follower could run in, unless they include all of its leader's.
func (r *run) narrowerDomains(follower, leader *workload, key string) []domainSet {
	hosts := r.launchable()
	d := domainSet{key, map[string]bool{}}
	for _, h := range hosts {
		if value, present := h.label(key); present && follower.required.suits(h) == "" {
			d.values[value] = true
		}
	}
	if slices.ContainsFunc(hosts, func(h *host) bool {
		value, _ := h.label(key)
		return !d.values[value] && leader.required.suits(h) == ""
	}) {
		return []domainSet{d}
	}
	return nil
}
