package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// scaleDownCandidates is ClaimsNeeded for a pool with too many machines. If they differ only in zone and age, the newest of each zone will do.
func scaleDownCandidates(u *state.Usage, surplus int) (ids []string, all bool) {
	alike := u.Ready == u.Active && (u.Drifted == 0 || u.Drifted == u.Active) && len(u.Static.Replacements) == 0
	if !alike {
		return nil, true
	}
	for zone, machines := range u.Static.Zones {
		newest, needed := u.Static.Newest[zone], min(surplus, machines)
		if len(newest) < needed {
			return nil, true
		}
		ids = append(ids, newest[len(newest)-needed:]...)
	}
	slices.Sort(ids)
	return ids, false
}

// scaleDown ends the members that are least useful: not ready, then drifted, then from the fullest zone, then the newest.
func (r *poolNodes) scaleDown(pool *state.Pool, u *state.Usage) []Candidate {
	usefulness := func(x, y *state.NodeClaim) int {
		return cmp.Or(count(x.IsReady())-count(y.IsReady()), count(y.Drifted())-count(x.Drifted()))
	}
	byZone := map[string][]*state.NodeClaim{}
	for _, c := range slices.SortedStableFunc(slices.Values(r.members), func(x, y *state.NodeClaim) int {
		return cmp.Or(usefulness(x, y), y.Launched.Compare(x.Launched))
	}) {
		byZone[c.Zone()] = append(byZone[c.Zone()], c)
	}
	reason, message := state.ScaledDown, fmt.Sprintf("the pool was scaled to %d", r.replicas)
	if pool.Deleting() {
		reason, message = state.Deleted, "the pool was deleted"
	}
	inZone := r.zonesAfter(u, nil)
	var candidates []Candidate
	for range min(r.memberCount-r.replicas, len(r.members)) {
		zone := slices.MinFunc(slices.Sorted(maps.Keys(byZone)), func(x, y string) int {
			return cmp.Or(usefulness(byZone[x][0], byZone[y][0]), cmp.Compare(inZone[y], inZone[x]))
		})
		candidates = append(candidates, Candidate{byZone[zone][0], reason, message})
		byZone[zone] = byZone[zone][1:]
		inZone[zone]--
		if len(byZone[zone]) == 0 {
			delete(byZone, zone)
		}
	}
	return candidates
}
