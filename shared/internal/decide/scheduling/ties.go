package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"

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

// tying finds the followers of each leader.
type tying struct {
	*run
	// cohorts holds those that follow each leader.
	cohorts map[*workload][]*cohort
	// reaches caches reachOf.
	reaches map[tie]reach
}

// cohort is the ties that have the same leaders. Where many pods all attract each other, it is walked once and not once for each.
type cohort struct{ ties []tie }

// reach is the domains of one key that a workload could be launched in. unlabelled is set if a machine without that key suits it too.
type reach struct {
	domainSet
	unlabelled bool
}

// tieTogether gives leaders their followers. It returns the workloads, led by the single pods that it has split off to lead.
func (r *run) tieTogether(workloads []*workload) []*workload {
	ty := tying{r, r.findTies(workloads), map[tie]reach{}}
	var split []*workload
	for _, w := range workloads {
		var ties []tie
		for _, c := range ty.cohorts[w] {
			ties = append(ties, c.ties...)
		}
		for replicas := len(w.pods); len(ties) > 0 && len(w.pods) > 1 && !w.required.keepsTogether(r.Cluster); ties = ties[1:] {
			if f := ty.followersOf(w, ties[:1], replicas); f != nil {
				leader := *w
				leader.pods = []*Pod{w.take()}
				leader.lead(f)
				split = append(split, &leader)
			}
		}
		if f := ty.followersOf(w, ties, len(w.pods)); f != nil {
			w.lead(f)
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

// findTies returns the cohorts that follow each leader, and numbers the groups of tied workloads.
func (r *run) findTies(workloads []*workload) map[*workload][]*cohort {
	cohorts, byLeaders := map[*workload][]*cohort{}, map[string]*cohort{}
	for i, follower := range workloads {
		for _, group := range follower.required.affinity {
			leaders := r.leadersOf(follower, group, workloads)
			var key strings.Builder
			for _, leader := range leaders {
				key.WriteString(leader.shape.key)
				joinGroups(workloads, follower, leader, i+1)
			}
			c := byLeaders[key.String()]
			if c == nil {
				c = &cohort{}
				byLeaders[key.String()] = c
				for _, leader := range leaders {
					cohorts[leader] = append(cohorts[leader], c)
				}
			}
			for _, t := range group {
				c.ties = append(c.ties, tie{follower, t.key})
			}
		}
	}
	return cohorts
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
	selected := map[*shape]bool{}
	for _, s := range r.selected(group...) {
		selected[s] = true
	}
	leaders := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return !selected[w.shape] })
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
func (ty tying) followersOf(leader *workload, direct []tie, replicas int) *followers {
	f, together := &followers{}, leader.required.keepsTogether(ty.Cluster)
	for _, t := range ty.withIndirect(direct) {
		w, pods := t.follower, len(t.follower.pods)
		switch {
		case t.key != corev1.LabelHostname:
			if own := ty.reachOf(t); !own.includes(ty.reachOf(tie{leader, t.key})) {
				f.domains = append(f.domains, own.domainSet)
			}
			continue
		case w == leader:
			pods--
		case !together:
			pods = (pods + replicas - 1) / replicas
		}
		f.sameHost, f.room = append(f.sameHost, w.required), f.room.Plus(w.shape.requests.Times(pods))
	}
	if len(f.sameHost)+len(f.domains) == 0 {
		return nil
	}
	return f
}

// withIndirect returns some ties and those that their followers lead, each once. Whatever follows a pod that only shares a zone shares only that.
func (ty tying) withIndirect(direct []tie) (all []tie) {
	type visit struct {
		*cohort
		key string
	}
	seen, visited := make(map[tie]bool, len(direct)), map[visit]bool{}
	for queue := slices.Clone(direct); len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		if seen[t] {
			continue
		}
		seen[t], all = true, append(all, t)
		for _, c := range ty.cohorts[t.follower] {
			if visited[visit{c, t.key}] {
				continue
			}
			visited[visit{c, t.key}] = true
			for _, next := range c.ties {
				if t.key != corev1.LabelHostname {
					next.key = t.key
				}
				queue = append(queue, next)
			}
		}
	}
	return all
}

func (ty tying) reachOf(t tie) reach {
	r, known := ty.reaches[t]
	if known {
		return r
	}
	r.domainSet = domainSet{t.key, map[string]bool{}}
	for _, h := range ty.launchable() {
		switch value, present := h.label(t.key); {
		case t.follower.required.suits(h) != "":
		case present:
			r.values[value] = true
		default:
			r.unlabelled = true
		}
	}
	ty.reaches[t] = r
	return r
}

// includes reports whether a follower could join a leader wherever that is launched.
func (r reach) includes(leader reach) bool {
	for value := range leader.values {
		if !r.values[value] {
			return false
		}
	}
	return !leader.unlabelled
}
