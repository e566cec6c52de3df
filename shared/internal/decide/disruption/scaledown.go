package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// surplus returns how many more machines a group has than it should, leaving out those that are in a move.
func (e *Evaluation) surplus(g *Group) int {
	staying, wanted := e.tx.UsageOf(g.Name).Staying(), g.Replicas()
	if g.idle {
		staying, wanted = len(g.Candidates), e.tx.StandbyWanted(g.Pool)
	}
	for _, c := range g.Candidates {
		staying -= count(c.Chosen)
	}
	return staying - wanted
}

// usefulness orders machines by what would be lost with them, the least first.
type usefulness struct{ healthy, protected, occupied, current bool }

func (u usefulness) compare(o usefulness) int {
	return cmp.Or(count(u.healthy)-count(o.healthy), count(u.protected)-count(o.protected), count(u.occupied)-count(o.occupied), count(u.current)-count(o.current))
}

func (c *Candidate) pods() int {
	if c.Node == nil {
		return 0
	}
	return c.Node.Pods
}

// scaleDown ends the least useful machines. Among equals it takes from the fullest zone, and there the one with the fewest pods, then the newest.
func (e *Evaluation) scaleDown(g *Group) {
	surplus := e.surplus(g)
	if surplus <= 0 {
		return
	}
	candidates := e.Candidates(g, state.ScaledDown, func(*Candidate) bool { return true })
	worth, inZone := map[*Candidate]usefulness{}, e.stayingZones(g)
	for _, c := range candidates {
		protected := isProtected(e.Cluster, c.ID, c.Node)
		healthy := c.IsReady() && (protected || g.fault(c).What == "")
		worth[c] = usefulness{healthy, protected, c.pods() > 0, !c.Drifted()}
	}
	lighter := func(x, y *Candidate) int {
		return cmp.Or(cmp.Compare(x.pods(), y.pods()), y.Launched.Compare(x.Launched))
	}
	slices.SortStableFunc(candidates, func(x, y *Candidate) int { return cmp.Or(worth[x].compare(worth[y]), lighter(x, y)) })
	byZone := map[string][]*Candidate{}
	for _, c := range candidates {
		byZone[c.Zone()] = append(byZone[c.Zone()], c)
	}
	var ending []*Candidate
	for range min(surplus, len(candidates)) {
		zone := slices.MinFunc(slices.Sorted(maps.Keys(byZone)), func(x, y string) int {
			return cmp.Or(worth[byZone[x][0]].compare(worth[byZone[y][0]]), cmp.Compare(inZone[y], inZone[x]), lighter(byZone[x][0], byZone[y][0]))
		})
		ending, byZone[zone] = append(ending, byZone[zone][0]), byZone[zone][1:]
		inZone[zone]--
		if len(byZone[zone]) == 0 {
			delete(byZone, zone)
		}
	}
	switch {
	case len(ending) == 0:
	case g.idle:
		e.startWithoutRoom(g, state.ScaledDown, ending, fmt.Sprintf("the pool now keeps %d on standby", e.tx.StandbyWanted(g.Pool)))
	case g.Deleting():
		e.startWithoutRoom(g, state.Deleted, ending, "its pool was deleted")
	default:
		e.startWithoutRoom(g, state.ScaledDown, ending, fmt.Sprintf("the pool has more machines than its %d replicas", g.Replicas()))
	}
}

func (e *Evaluation) stayingZones(g *Group) map[string]int {
	zones := map[string]int{}
	maps.Copy(zones, e.tx.UsageOf(g.Name).Static.StayingZones())
	for _, c := range g.Candidates {
		zones[c.Zone()] += count(g.idle) - count(c.Chosen) // the index holds no standby
	}
	return zones
}

// leastUseful is ClaimsNeeded for a static pool with too many machines. It is complete if they are alike but for their zones, ages and Nodes.
func leastUseful(u *state.Usage, surplus int, cluster Cluster, nodes map[string]*Node) (ids []string, complete bool) {
	complete = u.Ready == u.Active && (u.Drifted == 0 || u.Drifted == u.Active) && len(u.Static.Moves) == 0
	for zone, machines := range u.Static.Zones {
		newest, needed := u.Static.Newest[zone], min(surplus, machines)
		ids = append(ids, newest[max(len(newest)-needed, 0):]...)
		complete = complete && len(newest) >= needed
	}
	protected := map[string]int{}
	for id, n := range nodes {
		protected[id] = count(isProtected(cluster, id, n))
	}
	taken := map[string]int{}
	for _, id := range slices.SortedFunc(maps.Keys(nodes), func(x, y string) int {
		return cmp.Or(protected[x]-protected[y], nodes[x].Pods-nodes[y].Pods, cmp.Compare(x, y))
	}) {
		if zone := nodes[id].Zone; taken[zone] < surplus && !slices.Contains(u.Nodes.Leaving, id) {
			ids = append(ids, id)
			taken[zone]++
		}
	}
	return ids, complete
}
