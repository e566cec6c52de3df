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
	// takenAt is when EC2 has said that it will take it, and maintenance the start of its maintenance.
	takenAt, maintenance time.Time
	// unhealthy is when it failed a status check, or its kubelet crashed. knownImpaired is when a worker had read the first, and finished.
	unhealthy, knownImpaired time.Time
	// nodeDeleted is when a user deleted its Node.
	nodeDeleted time.Time

	// What the bus has said. Its times are in whole seconds.
	announced, heardReady, adopted bool
	drifted, driftCleared          time.Time
	request                        *request
	workloads                      map[string]int
	draining                       time.Time
	drainReason                    string
	firstHeard, released           time.Time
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
	if m.pool.readyTimeout > 0 && w.cluster == nil && !w.strikes(0.08) {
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
func (m *machine) excusedAt() time.Time { return earliest(m.befallen, m.givenUpAt()) }

// givenUpAt is excusedAt without what EC2 does to it.
func (m *machine) givenUpAt() time.Time {
	at := earliest(m.timesOutAt(), m.done.sent(), m.deletes.sent(), m.nodeDeleted)
	if m.pool.static {
		return earliest(at, m.unhealthy) // for expiry, it gets a replacement first
	}
	if m.pool.expireAfter > 0 {
		at = earliest(at, m.Launched.Add(m.pool.expireAfter))
	}
	return at
}

func (m *machine) onStandby() bool { return m.standby && m.lot == nil && !m.adopted }

func (w *world) machinesOf(p *pool) []*machine {
	return those(w.machines, func(m *machine) bool { return m.pool == p })
}
