package faultsim

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

// checkClusterCall judges a call that the API server has just served, by the cluster as it was before.
func (w *world) checkClusterCall(c *call, status int) {
	w.tally[clusterCalls]++
	c.invocation.watchedPods = c.invocation.watchedPods || c.Path == string(kube.Pods) && strings.Contains(c.Action, "watch=")
	w.cluster.noteRace(c)
	evicts := strings.HasSuffix(c.Path, "/eviction")
	w.tally.countIf(evictionsRefused, evicts && status == http.StatusTooManyRequests)
	if !c.writes() || status >= http.StatusMultipleChoices {
		return
	}
	w.tally.countIf(podsBound, strings.HasSuffix(c.Path, "/binding"))
	if path.Base(c.Path) == foreignNode {
		w.fail(handsOff, "%s changed a Node that is not the deployment's", c.Action)
	}
	name := path.Base(strings.TrimSuffix(c.Path, "/eviction"))
	switch p := find(w.cluster.pods, func(p *pod) bool { return p.Name == name }); {
	case p == nil:
	case evicts && p.leaving.IsZero():
		w.checkEviction(c.invocation, p)
	case strings.HasPrefix(c.Action, http.MethodPatch):
		w.checkPodPatch(c, p)
	case p.isCollected(c):
	case strings.HasPrefix(c.Action, http.MethodDelete):
		w.tally[podsDeleted]++
		note(&p.deleted)
	}
}

// noteRace finds the bindings that kube-scheduler overtakes with a new DaemonSet's pod. The API has no way to bind only if a Node is unchanged.
func (c *cluster) noteRace(made *call) {
	in := made.invocation
	if _, query, found := strings.Cut(made.Action, "fieldSelector=spec.nodeName%3D"); found {
		in.listed, _, _ = strings.Cut(query, "&")
		in.listedAt = time.Now()
	} else if strings.HasSuffix(made.Path, "/binding") && c.daemonSetAdded.After(in.listedAt) {
		c.racedDaemonSet[in.listed] = true
	}
}

// checkEviction is promise 7. The API server has seen to the pod's own budget.
func (w *world) checkEviction(in *invocation, p *pod) {
	w.cluster.changed = time.Now()
	if by(p.protected, in.began) {
		w.fail(withinBudget, "pod %s was evicted, though it has had %s since before the cycle", p.Name, doNotDisrupt)
	}
	w.checkKeptReady(in, p)
	if p.released.IsZero() {
		w.checkRoom(in, p)
	}
}

// checkRoom is called as a pod is evicted or released.
func (w *world) checkRoom(in *invocation, p *pod) {
	if p.machine != p.boundTo || w.mayDrainWithoutRoom(p.boundTo) {
		return
	}
	w.tally[podsMoved]++
	p.moved = true
	in.evicted = append(in.evicted, p)
	if !slices.ContainsFunc(w.cluster.roomsSince(in.began), func(r room) bool { return r.holds(in.evicted) }) {
		w.fail(roomFirst, "pod %s was evicted from %s, and at no time in the cycle was there room for it and the %d before it",
			p.Name, p.machine.ID, len(in.evicted)-1)
	}
}

// checkLaunchedOnce requires that, whenever a launch was decided, no pod had room kept on two machines.
// It runs at the end, when the bus has told of every launch and every move.
func (w *world) checkLaunchedOnce() {
	c := w.cluster
	// The replacements of a move that was undone are never room.
	ours := those(w.podMachines(), func(m *machine) bool { return m.drainReason != "Unwanted" })
	for _, m := range ours {
		kept, from := 0, m.decided
		for _, o := range ours {
			released := earliest(c.member(o).opened, c.member(o).used, c.member(o).crowded, o.nodeDeleted, o.draining, o.befallen)
			// An undone move's replacement is not ended if its Node has taken over an earlier one's name, and so its pods.
			calledOff := !c.member(o).crowded.IsZero() && slices.ContainsFunc(c.undone, func(at time.Time) bool { return by(o.decided, at) && by(at, m.decided) })
			if by(o.decided, m.decided) && !by(released, m.decided) && !calledOff {
				kept += c.roomKept(o, m.decided)
				from = earliest(from, o.viewed)
			}
		}
		if needed := c.podsInNeed(interval{from, m.decided}); kept > needed {
			w.fail(launchOnce, "with %s, machines that were still to open had room for %d pods, and only %d had needed any", m.ID, kept, needed)
		}
	}
}

// roomKept counts the pods that a machine has room for at a time: those that it was planned for, less any that a later DaemonSet has displaced.
func (c *cluster) roomKept(m *machine, at time.Time) int {
	var requests []int64
	left := cpu.of(m)*1000 - reservedMillicores
	for shape, count := range c.member(m).plannedPods {
		a := find(c.pods, func(p *pod) bool { return strings.HasPrefix(shape, p.app.name+"-") }).app
		requests, left = append(requests, slices.Repeat([]int64{a.millicores}, count)...), left-int64(count)*a.millicores
	}
	if by(m.planned, c.daemonSetAdded) && by(c.daemonSetAdded, at) {
		for _, daemon := range c.daemonMillicores {
			left -= daemon
		}
		for slices.Sort(requests); left < 0 && len(requests) > 0; requests = requests[1:] {
			left += requests[0]
		}
	}
	return len(requests)
}

// podsInNeed counts the pods that were pending, or on a machine that was to go. A pod and its successor count once.
func (c *cluster) podsInNeed(during interval) (total int) {
	byReplicaSet := map[string]int{}
	for _, p := range c.pods {
		needy := interval{p.created, earliest(p.bound, p.gone)}
		if c.wasToGo(p.machine, during.to) || c.wasToGo(p.boundTo, during.to) {
			// If kube-scheduler placed it, the machine that was bought for it may still be on its way, and no move counts on that.
			if p.boundTo != nil && by(c.member(p.boundTo).opened, p.bound) && by(during.from, p.bound) && by(p.bound, during.to) {
				total++
			}
			needy.to = p.gone
		}
		overlaps := by(needy.from, during.to) && (needy.to.IsZero() || by(during.from, needy.to))
		if owner := p.GenerateName; overlaps && byReplicaSet[owner] < p.app.mostReplicas {
			byReplicaSet[owner]++
			total++
		}
	}
	return total
}

func (c *cluster) wasToGo(m *machine, at time.Time) bool {
	return m != nil && by(earliest(c.member(m).chosen, m.draining), at)
}
