package faultsim

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// mayBeDisruptedAt returns from when a static pool may have had a reason to end the machine, or zero if it never has.
func (m *machine) mayBeDisruptedAt(newImage string) time.Time {
	p := m.pool
	scaled := slices.ContainsFunc(p.history, func(r revision[poolSpec]) bool { return r.deleted || r.spec.replicas != p.history[0].spec.replicas })
	if scaled || p.expireAfter > 0 || newImage != "" || p.varies(poolSpec.shape) || p.class.varies(classSpec.shape) {
		return m.Launched
	}
	return time.Time{}
}

func (s poolSpec) shape() int { return s.label }

// mayHaveDrifted reports whether anything that replaces machines has changed since the machine's launch was decided.
func (w *world) mayHaveDrifted(m *machine) bool {
	return w.newImage != "" && m.Image != w.newImage ||
		m.expiredBy(time.Now()) ||
		m.pool.class.during(m.decided, time.Now()).varies(classSpec.shape) ||
		m.pool.during(m.decided, time.Now()).varies(poolSpec.shape)
}

// checkSurge allows a static pool its replicas and its budget. Machines that were scaled away may still be draining,
// and so may those that drifted before they were ready, which hold no work.
func (w *world) checkSurge(p *pool) {
	scaledUp, replicas := 0, 0
	for _, r := range p.history {
		before := replicas
		if replicas = r.spec.replicas; r.deleted {
			replicas = 0
		}
		scaledUp += max(replicas-before, 0)
	}
	now := time.Now()
	up := those(w.machinesOf(p), func(m *machine) bool {
		calledOff := m.drainReason == "Unwanted" || !m.heardReady && w.mayHaveDrifted(m)
		return m.State != ec2sim.Terminated && !calledOff && !by(m.excusedAt(), now) && !m.expiredBy(now) && !m.maintenanceNear(now)
	})
	if budget := int(p.most(poolSpec.allowed)); len(up) > scaledUp+budget {
		w.fail(rollBudget, "%s has %d sound machines, for %d replicas and a budget of %d", p, len(up), scaledUp, budget)
	}
}

// checkDrains judges each machine that a static pool has chosen to drain, as things stood in that second.
// Events come late and out of order, and one that is missing only makes the verdict milder.
func (w *world) checkDrains(p *pool) {
	machines := w.machinesOf(p)
	for _, m := range machines {
		if m.chosen() {
			w.checkReadyCount(m, machines)
		}
		if m.drainReason == "Replaced" {
			w.checkReplacement(m, machines)
		}
	}
}

// chosen reports whether the machine was drained with no reason of its own.
func (m *machine) chosen() bool {
	return !m.draining.IsZero() && !by(m.excusedAt(), m.draining.Add(time.Second))
}

func (m *machine) revisionsAtDrain() history[poolSpec] {
	return m.pool.during(m.draining, m.draining.Add(time.Second))
}

func (w *world) checkReadyCount(m *machine, machines []*machine) {
	if due := m.mustEndFrom(m.draining); !m.heardReady || !due.IsZero() && w.roomMayLack(m, due) {
		return
	}
	before := m.draining.Add(-time.Second)
	ready := those(machines, func(o *machine) bool {
		gone := by(o.draining, before) || by(o.released, before) || o.chosen() && by(o.draining, m.draining)
		return by(o.ready.sent(), m.draining.Add(time.Second)) && !gone
	})
	for _, r := range m.revisionsAtDrain() {
		if r.deleted || len(ready) >= r.spec.replicas {
			return
		}
	}
	w.fail(rollReady, "draining %s (%s) left %s with %d ready machines, fewer than its replicas", m.ID, m.drainReason, m.pool, len(ready))
}

func (w *world) checkReplacement(m *machine, machines []*machine) {
	if !w.mayHaveDrifted(m) {
		w.fail(heldIsKept, "%s was replaced, though nothing about it had changed", m.ID)
	}
	if m.expiredBy(m.draining) {
		return // no budget holds expiry back
	}
	if m.draining.Before(m.pool.closedUntil) {
		w.fail(rollBudget, "%s was replaced while the budget's schedule allowed nothing", m.ID)
	}
	disrupted := those(machines, func(o *machine) bool {
		return o.drainReason == "Replaced" && !o.expiredBy(o.draining) && by(o.draining, m.draining) && !by(o.Ended, m.draining.Add(time.Second))
	})
	if budget := m.revisionsAtDrain().most(poolSpec.allowed); int64(len(disrupted)) > budget {
		w.fail(rollBudget, "with %s, %s was replacing %d machines at once, on a budget of %d", m.ID, m.pool, len(disrupted), budget)
	}
}
