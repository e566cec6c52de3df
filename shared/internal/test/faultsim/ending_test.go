package faultsim

import (
	"bytes"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// This file holds the reasons that end machines of every owner: EC2's notices, failed health checks and expiry.

const (
	// maintenanceDrain is how long before its maintenance a machine may be drained, and maintenanceMove how long before it may be replaced.
	maintenanceDrain = 11 * time.Minute
	maintenanceMove  = time.Hour
	// mostLaunching is how long an ending that cannot be put off may wait for its room.
	mostLaunching = 30 * time.Minute
)

func (w *world) befall(m *machine) {
	ec2, what, applied := w.cloud.EC2, "", false
	switch roll := w.IntN(4); {
	case m.CapacityType == ec2sim.Spot && roll == 0:
		w.log("EC2 recommends rebalancing %s", m.ID)
		ec2.RecommendRebalance(m.ID) // which is no reason to end it
	case m.CapacityType == ec2sim.Spot:
		what, applied = "interrupted", ec2.InterruptSpot(m.ID)
		m.takenAt = earliest(m.takenAt, time.Now().Add(ec2sim.InterruptionNotice))
	case roll == 0:
		what, applied = "stopped", ec2.Stop(m.ID)
	case roll == 1:
		what, applied = "terminated by an outsider", ec2.Terminate(m.ID)
	case m.State == ec2sim.Running && m.maintenance.IsZero():
		w.scheduleMaintenance(m, oneOf(w.dice, 5*time.Minute, 20*time.Minute, 14*24*time.Hour))
	}
	if applied {
		w.log("%s is %s", m.ID, what)
		w.tally[interruptions]++
		note(&m.befallen)
	}
}

func (w *world) scheduleMaintenance(m *machine, notice time.Duration) {
	w.log("%s is to be retired in %s", m.ID, notice)
	w.tally.countIf(distantMaintenance, notice > maintenanceMove)
	w.cloud.EC2.ScheduleRetirement(m.ID, notice)
	m.maintenance = time.Now().Add(notice).Truncate(time.Second)
	m.takenAt = earliest(m.takenAt, m.maintenance)
	w.after(max(notice-maintenanceDrain, 0), func() { note(&m.befallen) })
}

// maintenanceNear reports whether a machine may be replaced for its maintenance at a time.
func (m *machine) maintenanceNear(at time.Time) bool {
	return by(m.maintenance, at.Add(maintenanceMove))
}

// expiredBy reports whether a machine is older than its pool allows at a time. EC2 and the bus give whole seconds.
func (m *machine) expiredBy(at time.Time) bool {
	return m.pool.expireAfter > 0 && by(m.planned.Add(m.pool.expireAfter-time.Second), at)
}

// mustEndFrom returns since when, at a time, a machine's expiry or maintenance has been due. It is zero if neither is.
func (m *machine) mustEndFrom(at time.Time) (due time.Time) {
	if m.expiredBy(at) {
		due = m.planned.Add(m.pool.expireAfter)
	}
	if m.maintenanceNear(at) {
		due = earliest(due, m.maintenance.Add(-maintenanceMove))
	}
	return due
}

// mayFail returns the running machines that may turn unhealthy. A pool has one at most, since many at once are not repaired.
func (w *world) mayFail(s *stack) []*machine {
	return those(w.machines, func(m *machine) bool {
		failed := func(o *machine) bool { return o.pool == m.pool && !o.unhealthy.IsZero() }
		return m.stack == s && m.State == ec2sim.Running && !slices.ContainsFunc(w.machines, failed)
	})
}

// impair has a machine fail a status check. A standby is then asked for, once the sweep has had a chance to notice.
func (w *world) impair(m *machine) {
	w.log("%s fails a status check", m.ID)
	w.cloud.EC2.SetImpaired(m.ID, oneOf(w.dice, ec2sim.SystemCheck, ec2sim.InstanceCheck), true)
	note(&m.unhealthy)
	w.tally[impairments]++
	if !m.onStandby() {
		return
	}
	w.tally[impairedStandbys]++
	w.after(w.span(time.Second, 20*time.Second), w.sweep)
	w.after(w.span(10*time.Second, time.Minute), func() {
		switch {
		case w.calm:
		case m.pool.forPods:
			w.interfere(m.stack)
		default:
			w.askSoon(m.stack, m.pool)
		}
	})
}

// noteStatus notes the machines that an answer of DescribeInstanceStatus shows an invocation to be impaired.
func (w *world) noteStatus(in *invocation, answer []byte) {
	in.impaired = append(in.impaired, those(w.machines, func(m *machine) bool { return m.stack != nil && bytes.Contains(answer, []byte(m.ID)) })...)
}

// checkHealthyAdoption requires a standby that was adopted at a time not to have been known to fail its status checks.
func (w *world) checkHealthyAdoption(m *machine, at time.Time) {
	if by(m.knownImpaired, at) {
		w.fail(adoptedFresh, "%s was adopted, though EC2 had said that it fails a status check", m.ID)
	}
}

// roomMayLack reports whether something may have kept a deployment from launching room for a machine's work in time.
// An ending that cannot be put off then goes ahead without it.
func (w *world) roomMayLack(m *machine, due time.Time) bool {
	s := m.stack
	limited := slices.ContainsFunc(s.pools, func(p *pool) bool {
		return p.pauses > 0 || slices.ContainsFunc(p.history, func(r revision[poolSpec]) bool { return r.spec.limited != nil })
	})
	classGone := slices.ContainsFunc(m.pool.class.history, func(r revision[classSpec]) bool { return r.deleted })
	lost := slices.ContainsFunc(w.machines, func(o *machine) bool {
		return o != m && o.stack == s && o.decided.After(due) && (!o.befallen.IsZero() || !o.unhealthy.IsZero() || o.drainReason == "ReadyTimeout" || !o.nodeDeleted.IsZero())
	})
	refused := w.refused.Add(refusalMemory).After(due)
	return limited || len(s.quotas) > 0 || classGone || !s.thaws.IsZero() || lost || refused || time.Since(due) >= mostLaunching
}

// overdue returns a machine that had expired when the faults stopped, and is not yet draining.
func (w *world) overdue(s *stack) *machine {
	return find(w.machines, func(m *machine) bool {
		return m.stack == s && m.Live() && m.draining.IsZero() && !m.standby && m.expiredBy(w.calmSince)
	})
}

// checkExpiry requires expired machines to drain, whatever limits, budgets and annotations say.
func (w *world) checkExpiry(s *stack) {
	w.tally.countIf(expiriesTimed, w.overdue(s) != nil)
	for w.violation == nil && w.overdue(s) != nil {
		if time.Since(w.deadline(s)) > mostLaunching {
			w.fail(endsInTime, "%s has expired, and is not draining %s after the faults stopped", w.overdue(s).ID, time.Since(w.calmSince))
		}
		w.sweep()
		w.run(2 * time.Minute)
	}
}
