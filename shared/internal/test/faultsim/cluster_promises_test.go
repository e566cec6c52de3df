package faultsim

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// checkClusterCall judges a call that the API server has just served, by the cluster as it was before.
func (w *world) checkClusterCall(c *call, status int) {
	w.tally[clusterCalls]++
	c.invocation.watchedPods = c.invocation.watchedPods || c.Path == string(kube.Pods) && strings.Contains(c.Action, "watch=")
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
	switch p := find(w.cluster.pods, func(p *pod) bool { return p.Name == name && p.leaving.IsZero() }); {
	case p == nil:
	case evicts:
		w.checkEviction(c.invocation, p)
	default:
		w.checkDeletion(p)
	}
}

// forcedAt returns from when something other than price or drift has been a reason to end a machine for pods.
func (w *world) forcedAt(m *machine) time.Time {
	member := w.cluster.member(m)
	at := earliest(m.befallen, m.deletes.sent(), member.nodeDeleted, member.kubeletCrashed)
	if i := slices.IndexFunc(m.pool.history, func(r revision[poolSpec]) bool { return r.deleted }); i >= 0 {
		at = earliest(at, m.pool.history[i].sent)
	}
	return at
}

// checkEviction is promise 7. The API server has seen to the pod's own budget.
func (w *world) checkEviction(in *invocation, p *pod) {
	w.cluster.changed = time.Now()
	if by(p.protected, in.began) {
		w.fail(withinBudget, "pod %s was evicted, though it has had %s since before the pass", p.Name, doNotDisrupt)
	}
	if !w.forcedAt(p.boundTo).IsZero() || p.machine != p.boundTo {
		return
	}
	w.tally[podsMoved]++
	p.moved = true
	in.evicted = append(in.evicted, p)
	if !slices.ContainsFunc(w.cluster.roomsSince(in.began), func(r room) bool { return r.holds(in.evicted) }) {
		w.fail(roomFirst, "pod %s was evicted from %s, and at no time in the pass was there room for it and the %d before it",
			p.Name, p.machine.ID, len(in.evicted)-1)
	}
}

// checkDeletion allows a pod's budget to be ignored only when its machine is about to go regardless.
func (w *world) checkDeletion(p *pod) {
	const podGrace = (corev1.DefaultTerminationGracePeriodSeconds + 11) * time.Second // and the margin for the time between two passes
	m := p.machine
	w.tally[podsDeleted]++
	drainingSince := earliest(w.forcedAt(m), w.cluster.member(m).tainted)
	inherited := m != p.boundTo // it ended with the machine that had this Node's name before
	if !inherited && m.befallen.IsZero() && (m.pool.grace == 0 || !by(drainingSince, time.Now().Add(podGrace-m.pool.grace))) {
		w.fail(withinBudget, "pod %s was deleted, not evicted, and %s was not near the end of a grace period", p.Name, m.ID)
	}
}

// checkPodsEnding requires a machine that its deployment has terminated to have had no pod, or no choice. It runs again as the bus says more.
func (w *world) checkPodsEnding(m *machine) {
	c := w.cluster
	killed := find(c.pods, func(p *pod) bool {
		opened := c.member(m).opened
		runsThere := p.boundTo == m || p.machine == m && by(opened, m.Ended.Add(-time.Minute)) && !by(m.draining, opened)
		return runsThere && p.Status.Phase != corev1.PodFailed && by(p.bound, m.Ended) && !by(p.leaving, m.Ended.Add(time.Second))
	})
	outOfTime := m.pool.grace > 0 && (m.draining.IsZero() || by(m.draining.Add(m.pool.grace), m.Ended))
	if killed != nil && !outOfTime && m.befallen.IsZero() && c.member(m).kubeletCrashed.IsZero() {
		w.fail(podsKept, "%s was terminated under pod %s", m.ID, killed.Name)
	}
}

// checkDrainReason requires the reason that the bus gives for ending a machine to be true.
func (w *world) checkDrainReason(m *machine) {
	member, holds := w.cluster.member(m), true
	switch m.drainReason {
	case "ReadyTimeout":
		w.tally[joinsTimedOut]++
		holds = !by(member.ready, m.Launched.Add(cmp.Or(m.pool.readyTimeout, joinTimeout))) || !member.kubeletCrashed.IsZero() || !member.nodeDeleted.IsZero() || !m.befallen.IsZero()
	case "NodeDeleted":
		holds = !member.nodeDeleted.IsZero() || m.State == ec2sim.Terminated && m.TerminatedBy != ec2sim.ByAPI
	case "Unhealthy":
		holds = !member.kubeletCrashed.IsZero() || !m.befallen.IsZero()
	case "Drifted":
		holds = w.mayHaveDrifted(m)
	case "Unwanted":
		holds = member.used.IsZero()
	}
	if !holds {
		w.fail(podsKept, "%s was ended as %s, which it was not", m.ID, m.drainReason)
	}
	w.checkPoolBudget(m.pool)
}

func (m *machine) movedByChoice() bool {
	return slices.Contains([]string{"Empty", "Underutilized", "Drifted", "DaemonSetDoesNotFit"}, m.drainReason)
}

// checkPoolBudget judges each machine that a move has drained, as things stood in that second.
func (w *world) checkPoolBudget(p *pool) {
	moved := those(w.machinesOf(p), func(m *machine) bool { return m.movedByChoice() && !w.cluster.member(m).chosen.IsZero() })
	for _, m := range moved {
		disrupted := those(moved, func(o *machine) bool { return by(o.draining, m.draining) && !by(o.Ended, m.draining.Add(time.Second)) })
		// A Delete keeps the budget of the last revision that took effect, whichever that was.
		if !slices.ContainsFunc(m.revisionsAtDrain(), func(r revision[poolSpec]) bool { return r.deleted || len(disrupted) <= r.spec.budget }) {
			w.fail(withinBudget, "with %s, moves were draining %d machines at once, which is over the pool's budget", m.ID, len(disrupted))
		}
	}
}

// checkLaunchedOnce requires that, whenever a launch was decided, no pod had room kept on two machines.
// It runs at the end, when the bus has told of every share and every move.
func (w *world) checkLaunchedOnce() {
	c := w.cluster
	// The replacements of a move that was undone are never room.
	ours := those(w.machinesOf(c.pool), func(m *machine) bool { return m.drainReason != "Unwanted" })
	for _, m := range ours {
		kept, from := 0, m.decided
		for _, o := range ours {
			released := earliest(c.member(o).opened, c.member(o).used, c.member(o).crowded, c.member(o).nodeDeleted, o.draining, o.befallen)
			if by(o.decided, m.decided) && !by(released, m.decided) {
				kept += c.member(o).share
				from = earliest(from, o.viewed)
			}
		}
		if needed := c.podsInNeed(interval{from, m.decided}); kept > needed {
			w.fail(launchOnce, "with %s, machines that were still to open had room for %d pods, and only %d had needed any", m.ID, kept, needed)
		}
	}
}

// podsInNeed counts the pods that were pending, or on a machine that was to go. A pod and its successor count once.
func (c *cluster) podsInNeed(during interval) (total int) {
	byReplicaSet := map[string]int{}
	for _, p := range c.pods {
		needy := interval{p.created, earliest(p.bound, p.gone)}
		if c.wasToGo(p.machine, during.to) || c.wasToGo(p.boundTo, during.to) {
			needy.to = p.gone
		}
		overlaps := by(needy.from, during.to) && (needy.to.IsZero() || by(during.from, needy.to))
		neededTwice := by(during.from, p.bound) && by(p.bound, during.to) && c.wasToGo(p.boundTo, during.to)
		if overlaps && (neededTwice || c.leftDuringMove(p)) {
			total++
		}
		if owner := p.OwnerReferences[0].Name; overlaps && byReplicaSet[owner] < p.app.mostReplicas {
			byReplicaSet[owner]++
			total++
		}
	}
	return total
}

// leftDuringMove reports whether a pod was in a move, and went for another reason. The move keeps its room, so the pod needs more.
func (c *cluster) leftDuringMove(p *pod) bool {
	chosen := func(m *machine) bool { return m != nil && !c.member(m).chosen.IsZero() }
	return !p.moved && (chosen(p.boundTo) && p.machine != p.boundTo || chosen(p.machine) && !p.leaving.IsZero())
}

func (c *cluster) wasToGo(m *machine, at time.Time) bool {
	return m != nil && by(earliest(c.member(m).chosen, m.draining), at)
}
