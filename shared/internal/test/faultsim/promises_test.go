package faultsim

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/iamsim"
)

// observe checks all that has happened since it last looked. Actor is the deployment whose call did it, if any.
func (w *world) observe(actor *stack) {
	if changes := w.cloud.Changes(); changes != w.changes {
		w.changes = changes
		w.observeMachines(actor)
		w.observeResources(actor)
	}
	w.observeCluster()
	for _, e := range w.heard {
		w.hear(e)
	}
	w.heard = nil
}

func (w *world) observeMachines(actor *stack) {
	known := len(w.machines)
	for i, now := range w.cloud.EC2.Instances() {
		if i >= known {
			w.machines = append(w.machines, w.meet(now))
			continue
		}
		m := w.machines[i]
		was := m.Instance
		if m.Instance = now; now.State != was.State {
			w.log("%s is %s", m.ID, m.State)
		}
		ended, retagged := was.Live() && now.TerminatedBy == ec2sim.ByAPI, !maps.Equal(was.Tags, now.Tags)
		switch {
		case ended && m.Tags[orphanTag] != "" && m.Tags[tags.Deployment] == actor.Name:
		case (ended || retagged) && m.stack != actor:
			w.fail(handsOff, "deployment %s changed %s, which it did not launch", actor.Name, m.ID)
		case ended:
			w.checkEnding(m)
		case retagged:
			w.tally[retags]++
		case m.stack == nil || now.State == was.State:
		case now.State == ec2sim.Running:
			w.boot(m)
		case now.TerminatedBy != ec2sim.ByAPI:
			w.tally.countIf(bootFailures, !m.halted && now.TerminatedBy == ec2sim.ByBootFailure)
			m.halted = true
			note(&m.befallen)
		}
	}
	// One step makes one call, so the new machines are of one launch.
	if launched := w.machines[known:]; len(launched) > 0 && launched[0].stack != nil {
		w.checkLaunch(launched)
	}
}

func (w *world) meet(i ec2sim.Instance) *machine {
	minted := w.minted[i.Tags[tags.Launch]]
	m := &machine{Instance: i, viewed: minted.viewed, planned: minted.planned, decided: minted.decided}
	w.log("%s is launched: %s %s in %s, deployment %q pool %q lot %q launch %.8s",
		i.ID, i.CapacityType, i.Type, i.Zone, i.Tags[tags.Deployment], i.Tags[tags.NodePool], i.Tags[lotTag], i.Tags[tags.Launch])
	if i.Fleet != "" {
		m.stack = w.stack(i.Tags[tags.Deployment])
		if m.pool = m.stack.pool(i.Tags[tags.NodePool]); !m.pool.static {
			m.lot = find(m.stack.lots, func(l *lot) bool { return l.tag == i.Tags[lotTag] })
			m.standby = m.lot == nil && m.pool.keepsStandby
		}
		w.tally[machinesLaunched]++
	}
	return m
}

func (w *world) checkLaunch(launched []*machine) {
	first := launched[0]
	if first.decided.IsZero() {
		w.fail(launchOnce, "%s has a launch tag that no worker drew", first.ID)
	}
	switch {
	case first.pool.static:
		w.checkSurge(first.pool)
	case first.pool.forPods:
		w.cluster.noteLaunch()
	case first.standby:
		w.checkRefill(first)
	default:
		w.checkOnce(first.lot)
		w.checkAsked(launched)
	}
	if first.pool.class.during(first.decided.Add(-snapshotAge), time.Now()).most(func(classSpec) int64 { return 1 }) == 0 {
		w.fail(noLeak, "%s was launched from a class that had been deleted", first.ID)
	}
	if destroyed := first.stack.destroyed; !destroyed.IsZero() && time.Since(destroyed) < 40*time.Minute {
		w.fail(noLeak, "%s was launched after its deployment had been destroyed", first.ID)
	}
	w.tally.countIf(reservedLaunches, first.Reservation != "")
	w.checkLimits(launched)
	w.checkQuotas(launched)
	w.checkOrder(first)
}

// snapshotAge is how long before its token was drawn a launch may have read its class: a few stalled calls.
const snapshotAge = 90 * time.Second

// refusalMemory is how long a launch may still avoid an offering that EC2 has refused.
const refusalMemory = 5*time.Minute + snapshotAge

// checkDestroyed requires a teardown that has succeeded to have left no machine.
func (w *world) checkDestroyed(s *stack) {
	w.tally[destroys]++
	s.destroyed = time.Now()
	if m := find(w.machines, func(m *machine) bool { return m.stack == s && m.running() }); m != nil {
		w.fail(noLeak, "the teardown succeeded while %s runs", m.ID)
	}
}

// checkVariety holds a new call to its pool's minValues. That counts types over all capacity types, so a spot call may
// lack a type that counts as on-demand: one whose spot costs more than the cheapest on-demand, or that EC2 has lately refused.
func (w *world) checkVariety(s *stack, call url.Values) {
	var p *pool
	offered := map[string]bool{}
	for key := range call {
		if strings.HasSuffix(key, ".InstanceType") {
			offered[call.Get(key)] = true
		} else if call.Get(key) == tags.NodePool {
			p = s.pool(call.Get(strings.TrimSuffix(key, "Key") + "Value"))
		}
	}
	afterRefusal := slices.Contains(p.capacityTypes, "spot") && w.refused.Add(refusalMemory).After(w.minted[call.Get("ClientToken")].planned)
	if p.minTypes == 0 || p.class.reserves || call.Has("OnDemandOptions.MinTargetCapacity") || afterRefusal {
		return
	}
	count := len(offered)
	if call.Get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot" {
		w.tally[variedSpotLaunches]++
		count += w.dearAsSpot(offered)
	}
	w.tally[variedLaunches]++
	if count < p.minTypes {
		w.fail(asAsked, "a call of %s offers %d types, and its minValues is %d", p, len(offered), p.minTypes)
	}
}

// dearAsSpot counts the other types whose spot costs more, in every zone, than an offered type does on demand.
func (w *world) dearAsSpot(offered map[string]bool) int {
	types := w.cloud.Catalog.Types()
	return len(those(types, func(t *ec2sim.InstanceType) bool {
		return !offered[t.Name] && slices.ContainsFunc(types, func(o *ec2sim.InstanceType) bool {
			return offered[o.Name] && !slices.ContainsFunc(w.cloud.Zones, func(zone string) bool { return t.Spot(zone) <= o.OnDemand })
		})
	}))
}

// checkOnce allows a lot the machines that its requests ask for, and one more for each that was lost.
func (w *world) checkOnce(l *lot) {
	asked, open := 0, false
	for _, r := range those(l.requests, (*request).mayLaunch) {
		asked += r.most
		open = open || !r.has(api.RequestFulfilled) && !r.has(api.RequestEnded)
	}
	kept := those(w.machines, func(m *machine) bool { return m.lot == l && !by(m.lostAt(), time.Now()) })
	switch {
	case len(kept) > asked:
		w.fail(launchOnce, "lot %q asked for %d machines, and has had %d besides those that it lost", l.tag, asked, len(kept))
	case !open:
		w.fail(launchOnce, "lot %q got a machine though none of its requests is pending", l.tag)
	}
}

func (w *world) checkAsked(launched []*machine) {
	l := launched[0].lot
	for _, m := range launched {
		tooDear := l.ask.MaxHourlyPrice > 0 && m.HourlyPrice > int64(l.ask.MaxHourlyPrice)
		if m.VCPUs < l.cpu || m.GPUs < l.gpus || tooDear || l.ask.NodePool != "" && l.ask.NodePool != m.pool.name {
			w.fail(asAsked, "%s is a %s in %s, for %+v", m.ID, m.Type, m.pool, l.ask)
		}
	}
	if !l.ask.AllOrNothing {
		return
	}
	w.tally[allOrNothingLaunches]++
	all := those(w.machines, func(m *machine) bool { return m.lot == l })
	if len(all) < l.requests[0].least {
		w.fail(asAsked, "lot %q is all or nothing, and got %d machines of %d", l.tag, len(all), l.requests[0].least)
	}
	for _, m := range all {
		if !by(m.lostAt(), time.Now()) && (m.Type != launched[0].Type || m.Zone != launched[0].Zone) {
			w.fail(asAsked, "lot %q is all or nothing, and %s differs from %s in type or zone", l.tag, m.ID, launched[0].ID)
		}
	}
}

// checkLimits holds a pool to the highest limit that may have been in force since a launch was decided.
func (w *world) checkLimits(launched []*machine) {
	p := launched[0].pool
	revisions := p.during(launched[0].decided, time.Now())
	for _, r := range limitable {
		if !slices.ContainsFunc(launched, func(m *machine) bool { return r.of(m) > 0 }) {
			continue // an edit may have put the limit under what runs, and this launch adds none
		}
		used, limit := int64(0), revisions.most(r.limitIn)
		for _, m := range w.machinesOf(p) {
			if m.State != ec2sim.Terminated {
				used += r.of(m)
			}
		}
		if used > limit {
			w.fail(withinLimits, "%s uses %d of %s, and its limit is %d", p, used, r.name, limit)
		}
		w.tally.countIf(limitsFilled, used == limit && used > 0)
	}
}

// checkEnding requires a cause, and the grace period after it, of a machine that its deployment has terminated.
// It runs again as the bus says more. No edit and no upgrade is a cause for a request's machine.
func (w *world) checkEnding(m *machine) {
	if w.cluster != nil {
		w.checkPodsEnding(m)
	}
	if m.pool.forPods {
		return
	}
	if m.onStandby() {
		return // it holds no work, unless the bus has yet to tell of its adoption
	}
	cause := m.givenUpAt()
	if m.pool.static {
		cause = earliest(cause, m.mayBeDisruptedAt(w.newImage))
	} else {
		firstLaunch := find(w.machines, func(o *machine) bool { return o.lot == m.lot }).Launched
		for _, r := range m.lot.requests {
			if len(r.sends) > 0 && (m.request == nil || m.request == r) {
				if m.stack.keepsStandby() {
					firstLaunch = r.sends.sent() // a lease may have begun with an adoption
				}
				cause = earliest(cause, r.mayStopAt(firstLaunch))
			}
		}
	}
	drained := m.halted || w.cluster != nil || by(m.done.sent(), m.Ended) || by(m.drained.sent(), m.Ended)
	graceOver := by(cause, m.Ended.Add(-m.pool.grace)) && (m.draining.IsZero() || by(m.draining, m.Ended.Add(-m.pool.grace)))
	switch {
	case !by(earliest(cause, m.befallen), m.Ended) && (!m.pool.static || !m.maintenanceNear(m.Ended)):
		w.fail(heldIsKept, "%s of %s was terminated with no cause", m.ID, m.pool)
	case drained || graceOver || by(m.takenAt, m.Ended.Add(time.Second)):
	case by(cause, m.Ended):
		w.fail(heldIsKept, "%s of %s was terminated within its grace period", m.ID, m.pool)
	default:
		w.fail(heldIsKept, "%s of %s was terminated before it had drained, and before EC2's own time", m.ID, m.pool)
	}
}

func (w *world) observeResources(actor *stack) {
	templates, profiles := w.cloud.EC2.Templates(), w.cloud.IAM.Profiles()
	for _, t := range w.templates {
		same := func(o ec2sim.Template) bool {
			return o.ID == t.ID && o.Versions == t.Versions && maps.Equal(o.Tags, t.Tags)
		}
		if actor == nil || slices.ContainsFunc(templates, same) {
			continue
		}
		if w.tally[templatesDeleted]++; t.Tags[tags.Deployment] != actor.Name {
			w.fail(handsOff, "deployment %s changed or deleted template %s, which it did not make", actor.Name, t.Name)
		}
	}
	for _, p := range w.profiles {
		same := func(o iamsim.Profile) bool {
			return o.ID == p.ID && (o.Role == p.Role || p.Role == "") && maps.Equal(o.Tags, p.Tags)
		}
		if slices.ContainsFunc(profiles, same) {
			continue
		}
		if p.Tags[tags.Deployment] != actor.Name {
			w.fail(handsOff, "deployment %s changed or deleted profile %s, which it did not make", actor.Name, p.Name)
		}
		if m := find(w.machines, func(m *machine) bool { return m.Live() && m.Profile == p.ARN }); m != nil {
			w.fail(heldIsKept, "profile %s was taken from %s, which still runs", p.Name, m.ID)
		}
	}
	w.templates, w.profiles = templates, profiles
}
