package faultsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// This file judges how machines end in a cluster, whether they are for pods or of a static pool.

const (
	// cycleMargin covers the time between two cycles, by which a pod may be deleted early.
	cycleMargin = 11 * time.Second
	// settledFor is how long something must have held before a decision, for that decision to have seen it.
	settledFor = time.Minute
)

// deletedAt returns from when a machine's pool may have been deleted, and whether its Nodes then drain at once.
func (m *machine) deletedAt() (at time.Time, now bool) {
	for _, r := range m.pool.during(m.planned, time.Now()) {
		if r.deleted {
			at, now = earliest(at, r.sent), now || r.spec.deletedNow
		}
	}
	return at, now
}

// mayDrainWithoutRoom reports whether a machine has had a reason to end that does not wait for its pods to have a place.
func (w *world) mayDrainWithoutRoom(m *machine) bool {
	deleted, now := m.deletedAt()
	otherPool := slices.ContainsFunc(w.podPools(), func(p *pool) bool { return p != m.pool && p.stoodSince(deleted.Add(-settledFor)) })
	if m.pool.static || now || !deleted.IsZero() && !otherPool || !earliest(m.befallen, m.deletes.sent(), m.nodeDeleted, m.unhealthy).IsZero() {
		return true
	}
	due := earliest(deleted, m.mustEndFrom(time.Now()))
	return !due.IsZero() && w.roomMayLack(m, due)
}

// stoodSince reports whether a pool has surely existed all the while since a time.
func (p *pool) stoodSince(t time.Time) bool {
	made := slices.ContainsFunc(p.history, func(r revision[poolSpec]) bool { return by(r.acknowledged, t) })
	return made && !slices.ContainsFunc(p.during(t, time.Now()), func(r revision[poolSpec]) bool { return r.deleted })
}

// deadline returns when a machine's pods must be gone, or zero if they may take as long as they need.
func (m *machine) deadline() time.Time {
	at := earliest(m.takenAt, m.unhealthy)
	if m.halted {
		at = earliest(at, m.befallen)
	}
	if m.pool.grace > 0 && !m.draining.IsZero() {
		at = earliest(at, m.draining.Add(m.pool.grace))
	}
	return at
}

// checkPodsEnding requires a machine that its deployment has terminated to have had no pod, or no time. It runs again as the bus says more.
func (w *world) checkPodsEnding(m *machine) {
	c := w.cluster
	killed := find(c.pods, func(p *pod) bool {
		opened := c.member(m).opened
		runsThere := p.boundTo == m || p.machine == m && by(opened, m.Ended.Add(-time.Minute)) && !by(earliest(m.draining, p.leaving), opened)
		return runsThere && p.Status.Phase != corev1.PodFailed && by(p.bound, m.Ended) && !by(p.gone, m.Ended)
	})
	unheard := m.pool.grace > 0 && m.draining.IsZero()
	if killed != nil && !unheard && !by(m.deadline(), m.Ended.Add(time.Second)) {
		w.fail(podsKept, "%s was terminated under pod %s", m.ID, killed.Name)
	}
}

// checkEndings runs at the end, when the bus has told of every drain.
func (w *world) checkEndings() {
	for _, p := range w.cluster.pods {
		if p.machine == p.boundTo && p.machine != nil { // else it ended with the machine that had this Node's name before
			w.checkGrace(p)
			w.checkSuccessor(p)
		}
	}
	for _, m := range those(w.machines, func(m *machine) bool { return !m.draining.IsZero() }) {
		w.checkProtection(m)
		if m.pool.static && m.drainReason == "ScaledDown" {
			w.checkEmptiestFirst(m)
		}
	}
}

// checkGrace allows a pod's budget to be ignored, or its grace period cut short, only as its machine's deadline requires.
func (w *world) checkGrace(p *pod) {
	deadline := p.machine.deadline()
	if !p.deleted.IsZero() && !by(deadline, p.deleted.Add(p.app.grace+cycleMargin)) {
		w.fail(withinBudget, "pod %s was deleted, not evicted, and %s was not near a deadline", p.Name, p.machine.ID)
	}
	if p.DeletionTimestamp == nil {
		return
	}
	given := time.Duration(*p.DeletionGracePeriodSeconds) * time.Second
	if given >= p.app.grace {
		return
	}
	w.tally[gracePeriodsCut]++
	if !by(deadline, p.DeletionTimestamp.Add(cycleMargin)) {
		w.fail(graceKept, "pod %s got %s of its %s, and %s had no deadline then", p.Name, given, p.app.grace, p.machine.ID)
	}
}

// checkSuccessor requires that a roll has not moved a pod onto a Node that it was known to have to replace too.
func (w *world) checkSuccessor(p *pod) {
	c, from := w.cluster, p.machine
	if !p.moved || from.drainReason != "Drifted" || w.roomMayLack(from, c.member(from).chosen) {
		return
	}
	// A drain that has stood still for ten minutes no longer keeps the other Nodes cordoned, and its deadline may then take a pod.
	if p.released.IsZero() && by(from.draining.Add(10*time.Minute), p.deleted) {
		return
	}
	w.tally[podsRolled]++
	i := slices.IndexFunc(c.pods, func(o *pod) bool { return o.app == p.app && o.created.Equal(earliest(p.released, p.leaving)) })
	if i < 0 || c.pods[i].boundTo == nil || c.pods[i].bound.Sub(c.pods[i].created) > settledFor {
		return
	}
	next, known := c.pods[i], c.member(from).chosen.Add(-time.Second)
	// Replicas are alike, so the successor may take the place that was kept there for one which another drain has just evicted.
	swapped := by(next.bound, c.member(next.boundTo).opened) && slices.ContainsFunc(c.pods, func(o *pod) bool {
		drained := o.machine != nil && by(o.machine.draining, o.leaving) && o.machine.drainReason != "Drifted"
		return o.app == p.app && drained && o.leaving.Sub(next.created).Abs() < time.Second
	})
	if to := next.boundTo; to.pool.forPods && by(to.drifted, known) && to.driftCleared.IsZero() && c.member(to).protected.IsZero() && !swapped {
		w.fail(rolledOnce, "pod %s was evicted for drift, and its successor %s went to %s, which had drifted too", p.Name, next.Name, to.ID)
	}
}

// wasProtected reports whether a Node had do-not-disrupt long enough before a time for any worker to see it.
func (c *cluster) wasProtected(m *machine, at time.Time) bool {
	member := c.member(m)
	return by(member.protected, at.Add(-settledFor)) && !by(member.unprotected, at.Add(time.Second)) && !c.wasStale(interval{member.protected, at})
}

func (w *world) checkProtection(m *machine) {
	rolled := m.drainReason == "Replaced" && !m.standby && !m.expiredBy(m.draining)
	if (m.movedByChoice() || rolled) && w.cluster.wasProtected(m, m.draining) {
		w.fail(withinBudget, "%s was drained as %s, though its Node had %s", m.ID, m.drainReason, doNotDisrupt)
	}
}

// checkEmptiestFirst requires that a static pool has not scaled a machine with work away, and kept one as good that had none.
func (w *world) checkEmptiestFirst(m *machine) {
	c, from, to := w.cluster, m.draining.Add(-settledFor), m.draining.Add(time.Second)
	worked := slices.ContainsFunc(c.pods, func(p *pod) bool { return p.machine == m && by(p.bound, from) && !by(p.leaving, to) })
	if !worked && !c.wasProtected(m, m.draining) || w.mayHaveDrifted(m) || !m.unhealthy.IsZero() || !m.ready.acknowledgedBy(from) || c.wasStale(interval{from, to}) {
		return
	}
	w.tally[busyScaledDown]++
	idle := find(w.machinesOf(m.pool), func(o *machine) bool {
		used := slices.ContainsFunc(c.pods, func(p *pod) bool { return p.machine == o && by(p.bound, to) && !by(p.gone, from) })
		return !used && o.ready.acknowledgedBy(from) && !by(earliest(o.draining, o.Ended, o.excusedAt(), c.member(o).protected), to)
	})
	if idle != nil {
		w.fail(emptiestFirst, "%s was scaled down, and the empty %s was kept", m.ID, idle.ID)
	}
}

// checkDrainReason requires the reason that the bus gives for ending a machine for pods to be true.
func (w *world) checkDrainReason(m *machine) {
	member, holds := w.cluster.member(m), true
	switch m.drainReason {
	case "ReadyTimeout":
		w.tally[joinsTimedOut]++
		holds = !by(member.ready, m.Launched.Add(cmp.Or(m.pool.readyTimeout, joinTimeout))) || !earliest(m.unhealthy, m.nodeDeleted, m.befallen).IsZero()
	case "NodeDeleted":
		holds = !m.nodeDeleted.IsZero() || m.halted
	case "Unhealthy":
		holds = !m.unhealthy.IsZero() || !m.befallen.IsZero()
	case "Drifted":
		holds = w.mayHaveDrifted(m)
	case "Expired":
		holds = m.expiredBy(m.draining.Add(time.Second))
	case "ScheduledMaintenance":
		holds = m.maintenanceNear(m.draining) || m.standby && !m.maintenance.IsZero()
	case "Deleted":
		deleted, _ := m.deletedAt()
		holds = !deleted.IsZero() || len(m.deletes) > 0 || m.pool.class.last().deleted || member.handedBackDraining
	case "Unwanted":
		holds = !slices.ContainsFunc(w.cluster.pods, func(p *pod) bool {
			return p.boundTo == m && by(p.bound, m.draining) && !by(p.gone, m.draining.Add(time.Second))
		})
	}
	if !holds {
		w.fail(podsKept, "%s was ended as %s, which it was not", m.ID, m.drainReason)
	}
	w.checkPoolBudget(m.pool)
}

func (m *machine) movedByChoice() bool {
	return slices.Contains([]string{"Empty", "Underutilized", "Drifted", "DaemonSetDoesNotFit"}, m.drainReason)
}

// checkPoolBudget judges each machine that a move has drained, as things stood in that second. A deleted pool keeps its budget.
func (w *world) checkPoolBudget(p *pool) {
	moved := those(w.machinesOf(p), func(m *machine) bool {
		_, now := m.deletedAt()
		retired := m.drainReason == "Deleted" && len(m.deletes) == 0 && !now && m.heardReady && !w.cluster.member(m).used.IsZero()
		return (m.movedByChoice() || retired) && !m.standby && !w.cluster.member(m).chosen.IsZero()
	})
	for _, m := range moved {
		disrupted := those(moved, func(o *machine) bool { return by(o.draining, m.draining) && !by(o.Ended, m.draining.Add(time.Second)) })
		revisions := m.revisionsAtDrain()
		if deleted, _ := m.deletedAt(); !deleted.IsZero() {
			revisions = p.history // any of them may be the last that took effect before the Delete
		}
		if budget := revisions.most(func(s poolSpec) int64 { return int64(s.budget) }); int64(len(disrupted)) > budget {
			w.fail(withinBudget, "with %s, moves were draining %d machines at once, on a budget of %d", m.ID, len(disrupted), budget)
		}
	}
}

// stuck returns a machine whose drain a pod's annotation or budget holds up, with no deadline.
func (w *world) stuck() *machine {
	return find(w.machines, func(m *machine) bool {
		held := func(p *pod) bool {
			return p.leaving.IsZero() && p.Status.Phase == corev1.PodRunning && (!p.protected.IsZero() || p.app.budgeted && p.app.mayBeUnavailable == 0)
		}
		return m.stack != nil && m.Live() && !m.draining.IsZero() && m.deadline().IsZero() && slices.ContainsFunc(w.cluster.podsOn(m), held)
	})
}

// isForOtherApps reports whether a machine was launched or adopted for pods, and for none of an app that another has had.
func (c *cluster) isForOtherApps(m, other *machine) bool {
	shapes := slices.AppendSeq(slices.Collect(maps.Keys(c.member(m).plannedPods)), maps.Keys(c.member(m).adoptedFor))
	for _, shape := range shapes {
		if slices.ContainsFunc(c.pods, func(p *pod) bool { return p.boundTo == other && strings.HasPrefix(shape, p.app.name+"-") }) {
			return false
		}
	}
	return len(shapes) > 0
}

// checkStuckDrain leaves a drain blocked for a while. Its Node must say so, and no machine may stand idle for it.
func (w *world) checkStuckDrain(s *stack) {
	c, m := w.cluster, w.stuck()
	const idleFor = 30 * time.Minute
	for m != nil && w.violation == nil && time.Now().Before(w.deadline(s).Add(idleFor/2)) {
		w.sweep()
		if w.run(4 * time.Minute); w.stuck() != m {
			return
		}
	}
	if m == nil {
		return
	}
	w.tally[stuckDrains]++
	note(&c.member(m).stuck)
	warned := func(e *corev1.Event) bool {
		return e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind == "Node" && e.InvolvedObject.Name == c.nodeOf(m).Name
	}
	if !slices.ContainsFunc(c.Events(), warned) {
		w.fail(explained, "the drain of %s is stuck, and its Node has no event that says so", m.ID)
	}
	for _, o := range those(w.machines, func(o *machine) bool { return o.stack == s && o.pool.forPods && o.Live() && !o.onStandby() }) {
		mayEnd := o.pool.outcomes()[0].spec.budget > 0 && c.member(o).protected.IsZero()
		// One that was bought before the drain was decided on, or for other apps, is not for it. It ends only if the drains leave it some of the budget.
		if o.decided.Before(earliest(c.member(m).chosen, m.draining).Add(-time.Second)) || c.isForOtherApps(o, m) {
			draining := those(w.machinesOf(o.pool), func(d *machine) bool { return d.Live() && !d.draining.IsZero() })
			mayEnd = mayEnd && o.pool.outcomes()[0].spec.budget > len(draining)
		}
		// One that has taken over a Node's name may have its pods.
		if mayEnd && earliest(c.member(o).used, c.member(o).crowded).IsZero() && time.Since(o.Launched) > idleFor {
			w.fail(noLeak, "%s has stood idle for %s, while the drain of %s is stuck", o.ID, time.Since(o.Launched), m.ID)
		}
	}
}
