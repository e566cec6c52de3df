package faultsim

import (
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func (s *stack) keepsStandby() bool {
	return slices.ContainsFunc(s.pools, func(p *pool) bool { return p.keepsStandby })
}

// askSoon sends a request that any standby would do for. Several are far enough apart for different workers to take them.
func (w *world) askSoon(s *stack, p *pool) {
	w.after(w.span(10*time.Millisecond, w.faults.slowestPoll), func() {
		l := &lot{tag: strconv.Itoa(len(s.lots)), cpu: 1}
		l.ask = api.RequestSpec{NodePool: p.name, Tags: map[string]string{lotTag: l.tag}}
		s.lots = append(s.lots, l)
		w.submit(s, w.drawRequest(s, l))
	})
}

// raceForStandby sends requests nearly at once, perhaps after an edit.
func (w *world) raceForStandby(s *stack, p *pool) {
	if w.chance(0.3) && !p.last().deleted {
		w.applyPool(s, p, func(s *poolSpec) { s.label ^= 1 })
	}
	w.after(w.span(time.Second, 30*time.Second), func() {
		for range w.between(2, 3) {
			w.askSoon(s, p)
		}
	})
}

// checkRefill requires that the pool may have wanted standbys when their launch was decided.
func (w *world) checkRefill(m *machine) {
	if m.pool.during(m.decided, m.decided).most(func(s poolSpec) int64 { return int64(s.standby) }) == 0 {
		w.fail(asAsked, "%s is for no request, and %s wanted no standby", m.ID, m.pool)
	}
}

// checkAdoption judges a standby that an event shows to be a request's.
func (w *world) checkAdoption(m *machine, r *request) {
	if m.request != nil && m.request != r {
		w.fail(adoptedOnce, "%s went to requests %s and %s", m.ID, m.request.name, r.name)
	}
	if hasChanged(m.pool.history, poolSpec.shape, m.decided, r.sends.sent()) || hasChanged(m.pool.class.history, classSpec.shape, m.decided, r.sends.sent()) {
		w.fail(adoptedFresh, "%s went to request %s, though its pool or class had been edited", m.ID, r.name)
	}
	m.lot = find(m.stack.lots, func(l *lot) bool { return slices.Contains(l.requests, r) })
	if m.lot.ask.AllOrNothing {
		w.fail(asAsked, "%s went to request %s, which is all or nothing", m.ID, r.name)
	}
	w.checkAsked([]*machine{m})
	w.attribute(m, r)
}

// hasChanged reports whether, all the while since a time, an object's shape has differed from what it was at a launch.
func hasChanged[S any](h history[S], shape func(S) int, launch, since time.Time) bool {
	for _, then := range h.during(launch, launch) {
		if slices.ContainsFunc(h.during(since, time.Now()), func(now revision[S]) bool { return shape(now.spec) == shape(then.spec) }) {
			return false
		}
	}
	return true
}

// standbyLeft requires a pool to have its standbys or a limit to blame, and adopted ones to have their requests' tags.
func standbyLeft(p *pool, spec poolSpec, live []*machine, usage *state.Usage) *violation {
	idle := those(live, (*machine).onStandby)
	if len(idle) > spec.standby || len(idle) < spec.standby && !isLimited(usage.Standby.Blocked, spec, usage) {
		return undone(settles, "%s has %d standbys of %d (%s)", p, len(idle), spec.standby, usage.Standby.Blocked.Code)
	}
	if len(idle) != len(usage.Standby.Machines) {
		return undone(noLeak, "%s has %d standbys, and its index holds %d", p, len(idle), len(usage.Standby.Machines))
	}
	for _, m := range live {
		switch {
		case m.onStandby() && hasChanged(p.history, poolSpec.shape, m.decided, time.Now()):
			return undone(settles, "standby %s has drifted, and is not replaced", m.ID)
		case m.lot != nil && m.Tags[lotTag] != m.lot.tag:
			return undone(settles, "%s lacks its request's tags", m.ID)
		}
	}
	return nil
}
