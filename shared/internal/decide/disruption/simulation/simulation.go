// Package simulation tells package disruption what a cluster knows: how each Node is doing, which pods may be evicted, and where they would go. It is pure.
package simulation

import (
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Input is what a Simulator answers from.
type Input struct {
	Cluster *scheduling.Cluster
	// Claims must have every machine that a move may end, and any other that has a Node and is ending or outdated.
	Claims []*state.NodeClaim
	Moves  []*state.Move
	// Machines are those in flight, as for scheduling.Schedule.
	Machines []scheduling.Machine
}

// Simulator implements disruption.Cluster for one evaluation. The cluster must not change meanwhile.
type Simulator struct {
	Input
	Planner *provisioning.Planner
	Txn     *state.Txn

	claims    map[string]*state.NodeClaim
	appraiser *provisioning.Appraiser
	prices    map[string]provisioning.MachinePrice
	// stuck holds the machines whose drains are.
	stuck []*state.NodeClaim
	// outdated names the Nodes that will be replaced too. avoiding is set once a move has been started that has them cordoned.
	outdated map[string]bool
	avoiding bool
	// avoidances caches avoid.
	avoidances map[avoidance]map[string]bool
	// scheduler is made on first use, since many evaluations need none.
	scheduler *scheduling.Scheduler
	// pending holds the pendingShapes of the plan that scheduler starts from.
	pending   map[string]state.Reason
	next      time.Time
	requested func() state.Requested
}

// New returns a simulator.
func New(planner *provisioning.Planner, tx *state.Txn, in Input) *Simulator {
	s := &Simulator{
		Input: in, Planner: planner, Txn: tx, claims: map[string]*state.NodeClaim{}, outdated: map[string]bool{},
		appraiser: planner.Appraiser(tx), prices: map[string]provisioning.MachinePrice{}, avoidances: map[avoidance]map[string]bool{},
		requested: sync.OnceValue(in.Cluster.Requested),
	}
	for _, c := range in.Claims {
		s.claims[c.ID] = c
		if c.Node.Stuck && !c.Active() {
			s.stuck = append(s.stuck, c)
		}
		if n := in.Cluster.NodeOf(c.ID); n != nil && disruption.Outdated(tx.Pool(c.Pool), c) {
			s.outdated[n.Name] = true
		}
	}
	for _, refusal := range tx.Unavailable().Entries {
		s.changesAt(refusal.Until)
	}
	return s
}

// Disruption returns the input of disruption.Decide and disruption.Recheck.
func (s *Simulator) Disruption() disruption.Input {
	in := disruption.Input{Moves: s.Moves, Cluster: s}
	for _, c := range s.Claims {
		if p := s.Txn.Pool(c.Pool); p != nil && disruption.MovesPods(p, c.Owner) {
			in.Claims = append(in.Claims, c)
		}
	}
	return in
}

// Scheduler returns one that has set room aside for the pods that are pending or already moving.
func (s *Simulator) Scheduler() *scheduling.Scheduler {
	if s.scheduler == nil {
		var plan *scheduling.Plan
		s.scheduler, plan = s.newScheduler(nil, scheduling.Options{Scatter: true, Quick: true})
		s.pending = pendingShapes(plan)
	}
	return s.scheduler
}

// newScheduler sets no room aside for the pods of one move, which may be nil. It also returns the plan that it has reserved.
func (s *Simulator) newScheduler(except *state.Move, options scheduling.Options) (*scheduling.Scheduler, *scheduling.Plan) {
	in := scheduling.Input{Cluster: s.Cluster, Machines: s.Machines, Leaving: map[string]bool{}, Held: drain.Held(s.Cluster, s.Txn, s.claims, s.Txn.Now)}
	moving := map[string]bool{}
	for _, m := range s.Moves {
		for _, id := range m.Claims {
			moving[id] = moving[id] || m != except && m.Stage != state.Undone && m.Room == state.RoomForPods
		}
	}
	for _, c := range s.Claims {
		if n := s.Cluster.NodeOf(c.ID); n != nil && (!c.Active() || moving[c.ID] || n.DeletionTimestamp != nil) {
			in.Leaving[n.Name] = true
		}
	}
	scheduler := scheduling.NewScheduler(s.Planner, s.Txn, in)
	plan := scheduler.Schedule(options)
	scheduler.Reserve(&plan)
	for _, m := range s.Moves {
		if m.Stage == state.Launching {
			scheduler.Release(s.usesOf(m.Claims...))
		}
	}
	return scheduler, &plan
}

// NextChange implements disruption.Cluster.
func (s *Simulator) NextChange() time.Time { return s.next }

// changesAt brings NextChange forward to a time, and reports whether that is still to come.
func (s *Simulator) changesAt(t time.Time) (inFuture bool) {
	inFuture = t.After(s.Txn.Now)
	if inFuture && (s.next.IsZero() || t.Before(s.next)) {
		s.next = t
	}
	return inFuture
}
