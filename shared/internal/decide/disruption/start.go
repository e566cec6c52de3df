package disruption

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// MaxClaims bounds a move, so that one transaction can end all its machines. maxClaimBytes does so for large claims.
	MaxClaims     = 20
	maxClaimBytes = 1 << 20
	// MaxReplacements does so for the machines that it launches, unless it ends only one.
	MaxReplacements = 50
	// maxEffort bounds the machines whose pods one method plans for. Its moves bring on the next evaluation, which does the rest.
	maxEffort = 300
	// renameWait lets a pool arrive that was sent along with another's Delete.
	renameWait = 15 * time.Second
	// joinWait bounds the wait for that pool's Nodes, as its machines may not be for the cluster at all.
	joinWait = 5 * time.Minute
)

// batchSize returns how many machines like one a move may end.
func batchSize(c *Candidate) int {
	return min(MaxClaims, max(maxClaimBytes/state.SizeOf(c.NodeClaim), 1))
}

// moveAll moves machines in their order, as far as budgets and room allow. Those that go together are packed together.
func (e *Evaluation) moveAll(g *Group, reason state.TerminationReason, candidates []*Candidate) {
	together := MaxClaims
	for effort := 0; len(candidates) > 0 && (effort < maxEffort || e.Exhaustive); {
		size := min(len(candidates), e.allowedAmong(g, reason, candidates), together, batchSize(candidates[0]))
		if size <= 0 {
			break
		}
		if g.room != state.RoomForPods || e.isOverdue(candidates[0], reason) {
			size = 1
		}
		set := candidates[:size]
		room := e.findRoom(g, reason, set, e.Preview || len(candidates) > MaxClaims)
		if g.room == state.RoomForPods && reason != state.Empty {
			effort += size
		}
		switch why := e.Obstacle(g, reason, set, room); {
		case why.Code == "":
			e.Start(g, reason, set, room, e.cause(g, set[0], reason))
			together = min(together*2, MaxClaims)
		case size > 1: // find the one that is in the way
			together = size / 2
			continue
		default:
			set[0].Block(why)
		}
		candidates = candidates[size:]
	}
	e.Postpone(g, reason, candidates)
}

// findRoom falls back on Nodes that will be replaced too only at a limit, and only while no other move is about to free some of it.
func (e *Evaluation) findRoom(g *Group, reason state.TerminationReason, set []*Candidate, quick bool) Room {
	if g.room != state.RoomForPods {
		return Room{}
	}
	room := e.findRoomByWeight(g, reason, set, quick)
	if room.Shortage == AtLimit && len(set) == 1 && g.leaving <= g.stuck && !g.Deleting() {
		if second := e.Cluster.Room(set, reason, RoomOptions{Quick: quick, UseOutdated: true}); second.Shortage == NoShortage {
			return second
		}
	}
	return room
}

// Obstacle says why some machines cannot go now, given the room that has been found for their work.
func (e *Evaluation) Obstacle(g *Group, reason state.TerminationReason, set []*Candidate, room Room) state.Reason {
	var halted state.Reason
	if g.room == state.RoomInReplicas || len(room.Demands)+len(room.Stranded) > 0 {
		halted = e.whyHalted(g, len(set))
	}
	switch {
	case len(set) > 1 && room.machines() > MaxReplacements:
		return state.Reasonf(Busy, "its pods need too many machines for one move")
	case room.Expected && !reason.Forced():
		return Expecting
	case room.Shortage != NoShortage && e.goesWithoutRoom(g, reason, set, room.Shortage):
		return state.Reason{}
	case halted.Code != "" && (!reason.Forced() || g.room == state.RoomForPods && reason != state.Unhealthy):
		return halted
	case room.Shortage != NoShortage:
		return state.Reasonf(NoRoom, "%s", room.WhyStranded)
	}
	return state.Reason{}
}

// Expecting keeps the machines on which other pods are about to land.
var Expecting = state.Reasonf(ExpectsPods, "pods that are pending or moving are counting on its room")

// goesWithoutRoom reports whether a forced move should start although some pods will have no place.
func (e *Evaluation) goesWithoutRoom(g *Group, reason state.TerminationReason, set []*Candidate, shortage Shortage) bool {
	// A machine that goes frees room under the limit, so the next may not have to go without.
	inTurn := e.Preview || len(set) == 1 && e.hasRecovered(g) && g.waiting(true) == 0
	switch {
	case reason == state.Unhealthy: // it is of no use to its pods, and may be what holds the pool at its limits
		return true
	case reason == state.Deleted:
		return !e.awaitsSuccessor(g) && (shortage == NothingFits || shortage == AtLimit && inTurn)
	case reason.Forced():
		return inTurn && (shortage != Temporary || e.isOverdue(set[0], reason))
	}
	return false
}

// hasRecovered reports whether the last forced move is over: its machine has gone and, if its pods had no room, another has opened since.
// It does not wait for longer than a slow drain would take.
func (e *Evaluation) hasRecovered(g *Group) bool {
	stranded := e.tx.UsageOf(g.Name).Stranded
	replaced := slices.ContainsFunc(e.Claims, func(c *state.NodeClaim) bool { return c.Launched.After(stranded) && !c.Node.Opened.IsZero() })
	return g.forcedDrains == 0 && (replaced || !e.RequeueAt(stranded.Add(state.SlowDrain)))
}

// isOverdue reports whether an expired machine has waited long enough for room. Maintenance has a time of its own.
func (e *Evaluation) isOverdue(c *Candidate, reason state.TerminationReason) bool {
	return reason == state.Expired && !e.RequeueAt(c.ExpiresAt().Add(state.MaxLaunching))
}

// awaitsSuccessor reports whether a deleted pool may have been renamed, and the new one cannot hold pods yet.
func (e *Evaluation) awaitsSuccessor(g *Group) bool {
	return !e.Preview && e.RequeueAt(g.Deleted.Add(renameWait)) || slices.ContainsFunc(e.tx.AllPools(), func(p *state.Pool) bool {
		return (e.tx.UsageOf(p.Name).Ready < p.Replicas() || e.isJoining(p)) && p.Created.After(g.Deleted.Add(-time.Hour))
	})
}

// isJoining reports whether a new static pool lacks Nodes. Its machines may count as ready as soon as they run.
func (e *Evaluation) isJoining(p *state.Pool) bool {
	if e.Preview || !p.Static() {
		return false
	}
	ready := 0
	for _, n := range e.Cluster.Nodes(p.Name) {
		if n.Ready {
			ready++
		}
	}
	return ready < p.Replicas() && e.RequeueAt(p.Created.Add(joinWait))
}

// Start adds a move to the plan.
func (e *Evaluation) Start(g *Group, reason state.TerminationReason, set []*Candidate, room Room, message string) {
	c := e.command(g, reason, set, message)
	c.Demands, c.Stranded, c.AvoidsOutdated, c.Displaces = room.Demands, room.Stranded, room.AvoidsOutdated, room.Displaces
	c.Replacements = room.machines()
	switch g.room {
	case state.RoomForPods:
		c.After, c.RoomFirst = int64(room.Price), room.Shortage == NoShortage && reason != state.Unhealthy
		c.Vacant = !slices.ContainsFunc(set, (*Candidate).hasPods)
		g.SpareRoomTaken = g.SpareRoomTaken || !e.Preview && !c.Vacant
		room.Reserve()
	case state.RoomInReplicas:
		c.Room, c.Next, c.Replacements, c.After = g.room, state.Launching, 1, c.Before
	case state.NoRoom:
	}
	if c.Next == state.Launching {
		g.launching = append(g.launching, c.Move)
	}
	e.plan.Commands = append(e.plan.Commands, c)
}

// startWithoutRoom adds moves that launch nothing, and that no budget holds back.
func (e *Evaluation) startWithoutRoom(g *Group, reason state.TerminationReason, candidates []*Candidate, message string) {
	for set := range slices.Chunk(candidates, batchSize(candidates[0])) {
		e.plan.Commands = append(e.plan.Commands, e.command(g, reason, set, message))
	}
}

// command returns a move that launches nothing, and counts its machines as leaving. One for pods is Launching
// all the same, since its Nodes must be tainted and checked again before they drain.
func (e *Evaluation) command(g *Group, reason state.TerminationReason, set []*Candidate, message string) Command {
	c := Command{Move: &state.Move{Pool: g.Name, Reason: reason, Message: message}, Next: state.Draining}
	if g.room == state.RoomForPods {
		c.Room, c.Next = g.room, state.Launching
	}
	for _, machine := range set {
		machine.Chosen = true
		c.Claims, c.Machines, c.Before = append(c.Claims, machine.ID), append(c.Machines, machine.NodeClaim), c.Before+int64(machine.Price)
		c.AboveList += int64(machine.Price) - int64(machine.ListPrice())
		if machine.CapacityType() == compute.OnDemand && len(e.tx.Pricing().Spec.Commitments) > 0 {
			c.After += int64(machine.Price) // it may be covered, so no saving is claimed unless room is found for pods
		}
		g.leaving++
		if machine.nodeNotReady() {
			g.unready = max(g.unready-1, 0)
		}
	}
	slices.Sort(c.Claims)
	for _, earlier := range e.Moves {
		if slices.ContainsFunc(earlier.Claims, func(id string) bool { return slices.Contains(c.Claims, id) }) {
			c.WastedAttempts = max(c.WastedAttempts, earlier.WastedAttempts)
		}
	}
	return c
}
