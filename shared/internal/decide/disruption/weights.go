package disruption

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// findRoomByWeight keeps pods in pools as heavy as theirs. If those cannot hold them, they are displaced:
// to new machines of a lighter pool, which they can leave again, or failing that to any room.
func (e *Evaluation) findRoomByWeight(g *Group, reason state.TerminationReason, set []*Candidate, quick bool) Room {
	weight := e.tx.WeightOf(g.Name)
	hasLighter := slices.ContainsFunc(e.tx.PodPools(), func(pool string) bool { return e.tx.WeightOf(pool) < weight })
	if !hasLighter || g.Deleting() || reason == state.Empty {
		return e.Cluster.Room(set, reason, RoomOptions{Quick: quick})
	}
	room := e.Cluster.Room(set, reason, RoomOptions{Quick: quick, MinNodeWeight: weight, MinLaunchWeight: weight})
	if room.Shortage == NoShortage || room.Shortage == AtLimit && !reason.Forced() && e.makesItsOwnRoom(g, set) {
		return room
	}
	if room = e.Cluster.Room(set, reason, RoomOptions{Quick: quick, MinNodeWeight: weight}); room.Shortage != NoShortage {
		room = e.Cluster.Room(set, reason, RoomOptions{Quick: quick})
	}
	room.Displaces = true
	for i, d := range room.Demands {
		if e.tx.WeightOf(d.Pool) < weight {
			room.Demands[i].DisplacedFrom = g.Name
		}
	}
	return room
}

// makesItsOwnRoom reports whether a pool at its limits may yet replace some machines itself: once those that are
// leaving have gone, or a few at a time in the room that displaced pods have left.
func (e *Evaluation) makesItsOwnRoom(g *Group, set []*Candidate) bool {
	return g.leaving > g.stuck ||
		len(set) > 1 && slices.ContainsFunc(e.Claims, func(c *state.NodeClaim) bool { return c.DisplacedFrom() == g.Name && c.Active() })
}

// returnDisplaced takes pods back to the heavier pool that they came from, once its roll no longer needs the room that they left.
// A machine whose pods that pool has no room for is left to consolidation.
func (e *Evaluation) returnDisplaced(g *Group) {
	for _, c := range e.candidatesFor(g, state.Displaced) {
		set, weight := []*Candidate{c}, e.tx.WeightOf(c.DisplacedFrom())
		if slices.ContainsFunc(e.groups, func(from *Group) bool { return from.Name == c.DisplacedFrom() && from.leaving > from.stuck }) {
			c.Block(state.Reasonf(Busy, "its pods go back to pool %q once no machine is leaving that", c.DisplacedFrom()))
			continue
		}
		room := e.Cluster.Room(set, state.Displaced, RoomOptions{MinNodeWeight: weight})
		someReturn := len(room.Demands) == 0 || slices.ContainsFunc(room.Demands, func(d provisioning.Demand) bool { return e.tx.WeightOf(d.Pool) >= weight })
		switch {
		case !someReturn || e.Obstacle(g, state.Displaced, set, room).Code != "":
		case e.Allowed(g, state.Displaced) <= 0:
			c.Block(state.Reasonf(Busy, "its pods go back to pool %q once spec.disruption.budgets allow", c.DisplacedFrom()))
		default:
			e.Start(g, state.Displaced, set, room, e.cause(g, c, state.Displaced))
		}
	}
}
