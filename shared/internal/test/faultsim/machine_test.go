package faultsim

import (
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const orphanTag = "orphan"

// machine is an instance as EC2 last showed it, and all that the test has done to it or heard of it.
type machine struct {
	ec2sim.Instance
	// stack and pool are nil unless a deployment launched it, and lot is also nil in a static pool and on standby.
	stack *stack
	pool  *pool
	lot   *lot
	// standby is set if it was launched as one.
	standby bool
	// decided is when its launch's token was drawn, and planned when that invocation began.
	decided, planned time.Time
	// viewed is how old the view of the cluster may have been that it was launched from.
	viewed time.Time

	ready, drained, done, deletes copies
	// befallen is when EC2 or an outsider first did something that must end it. Halted means that it stopped running.
	befallen time.Time
	halted   bool

	// What the bus has said. Its times are in whole seconds.
	announced, heardReady bool
	request               *request
	workloads             map[string]int
	draining              time.Time
	drainReason           string
	firstHeard, released  time.Time
}

func signal(id string, state api.SignalState) *api.Signal {
	return &api.Signal{TypeMeta: api.TypeOf(api.KindSignal), Spec: api.SignalSpec{InstanceID: id, State: state}}
}

// signal has a machine speak, if it still runs.
func (w *world) signal(m *machine, state api.SignalState) {
	if m.State != ec2sim.Running {
		return
	}
	sender, queue := m.ID, deployment.InstanceQueue
	if m.lot != nil && w.chance(0.3) {
		sender, queue = "user", deployment.CapacityQueue
	}
	sent := w.sendAs(sender, m.stack, queue, encode(signal(m.ID, state)))
	w.tally[signals]++
	w.tally.countIf(earlySignals, !m.announced)
	switch state {
	case api.SignalReady:
		m.ready = append(m.ready, sent)
	case api.SignalDrained:
		m.drained = append(m.drained, sent)
	case api.SignalDone:
		m.done = append(m.done, sent)
	}
}

// boot is what a machine does once it runs. Under faults, some never come up.
func (w *world) boot(m *machine) {
	if m.pool.name == queuePool {
		w.finishJob(m)
	}
	if m.pool.readyTimeout > 0 && !w.strikes(0.08) {
		w.after(w.span(300*time.Millisecond, time.Minute), func() { w.signal(m, api.SignalReady) })
	}
}

func (w *world) deleteClaim(m *machine) {
	queue := deployment.CapacityQueue
	if m.lot == nil {
		queue = deployment.NodeClassQueue
	}
	m.deletes = append(m.deletes, w.send(m.stack, queue, deletion(api.KindNodeClaim, m.ID)))
}

func (w *world) befall(m *machine) {
	ec2, what, applied := w.cloud.EC2, "", false
	switch roll := w.IntN(4); {
	case m.CapacityType == ec2sim.Spot && roll == 0:
		w.log("EC2 recommends rebalancing %s", m.ID)
		ec2.RecommendRebalance(m.ID) // which is no reason to end it
	case m.CapacityType == ec2sim.Spot:
		what, applied = "interrupted", ec2.InterruptSpot(m.ID)
	case roll == 0:
		what, applied = "stopped", ec2.Stop(m.ID)
	case roll == 1 && m.State == ec2sim.Running:
		what, applied = "to be retired", ec2.ScheduleRetirement(m.ID, 5*time.Minute)
	default:
		what, applied = "terminated by an outsider", ec2.Terminate(m.ID)
	}
	if applied {
		w.log("%s is %s", m.ID, what)
		w.tally[interruptions]++
		note(&m.befallen)
	}
}

// timesOutAt returns when the machine may be given up for not signalling ready, or zero if it may not.
func (m *machine) timesOutAt() time.Time {
	limit := m.Launched.Add(m.pool.readyTimeout)
	if m.pool.readyTimeout == 0 || m.ready.acknowledgedBy(limit) || m.done.acknowledgedBy(limit) {
		return time.Time{}
	}
	return limit
}

// lostAt returns from when the machine may count as lost, and so be replaced.
func (m *machine) lostAt() time.Time { return earliest(m.befallen, m.timesOutAt()) }

// excusedAt returns from when the machine has had a reason of its own to end.
func (m *machine) excusedAt() time.Time {
	at := earliest(m.lostAt(), m.done.sent(), m.deletes.sent())
	if m.pool.expireAfter > 0 && !m.pool.static { // a static pool replaces it as it does a drifted one
		at = earliest(at, m.Launched.Add(m.pool.expireAfter))
	}
	return at
}

func (w *world) machinesOf(p *pool) []*machine {
	return those(w.machines, func(m *machine) bool { return m.pool == p })
}
