// Package disruption decides which machines to end or replace. It is pure.
package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reasons for which a roll stands still.
const (
	RollHalted   = "RollHalted"
	BudgetClosed = "BudgetClosed"
)

// Command is what to do next in a static pool: machines to end or, failing that, to launch.
type Command struct {
	Drain []Candidate
	// Launch has one for the missing machines, or one for each replacement.
	Launch []state.Allocation
	// Blocked says why a roll is not going on.
	Blocked state.Reason

	// Zones counts the machines that are staying.
	Zones map[string]int
}

// Candidate is a machine to end, and why.
type Candidate struct {
	Claim   *state.NodeClaim
	Reason  state.TerminationReason
	Message string
}

// poolNodes sorts a static pool's active machines.
type poolNodes struct {
	replicas int
	// members count toward the replicas. replacements holds, by member, the machine that was launched to replace it.
	members         []*state.NodeClaim
	replacements    map[string]*state.NodeClaim
	ready, draining int
}

func poolNodesOf(pool *state.Pool, claims []*state.NodeClaim) *poolNodes {
	r := &poolNodes{replicas: pool.Replicas(), replacements: map[string]*state.NodeClaim{}}
	active := map[string]bool{}
	for _, c := range claims {
		active[c.ID] = c.Active()
	}
	for _, c := range claims {
		switch {
		case !c.Active():
			r.draining++
			continue
		case active[c.Replaces] && r.replacements[c.Replaces] == nil:
			r.replacements[c.Replaces] = c
		default:
			r.members = append(r.members, c)
		}
		if c.IsReady() {
			r.ready++
		}
	}
	return r
}

// PlanStaticPool decides a static pool's next command from all of its claims. It keeps no
// memory of a roll: the claims say where it stands.
func PlanStaticPool(tx *state.Txn, pool *state.Pool, claims []*state.NodeClaim) Command {
	r := poolNodesOf(pool, claims)
	if len(r.members) > r.replicas {
		return Command{Drain: r.scaleDown(pool)}
	}
	// Until the machines have been compared with the latest edit, their Drifted marks may be out of date.
	checked, allowed := pool.Checked == tx.ConfigVersionOf(pool), budget.Allowed(pool.Spec.Disruption.Budgets, r.replicas, tx.Now)
	replace := pool.Spec.Disruption.OnDrift == api.Replace
	var s Command
	if checked {
		s.Drain = r.completeReplacements(replace, allowed)
	}
	switch u := tx.UsageOf(pool.Name); {
	case len(s.Drain) > 0 || len(u.InFlight) > 0:
	case len(r.members) < r.replicas:
		s.Launch = []state.Allocation{{Count: r.replicas - len(r.members)}}
	case !checked || !replace || u.Drifted == 0:
	case u.BootFailures.Failing(tx.ConfigVersionOf(pool)):
		s.Blocked = state.Reasonf(RollHalted, "keeping %s: %s", plural.Count(u.Drifted, "drifted machine"), u.BootFailures.Describe())
	case allowed == 0:
		s.Blocked = state.Reasonf(BudgetClosed, "keeping %s until spec.disruption.budgets allow a replacement", plural.Count(u.Drifted, "drifted machine"))
	default:
		s.Launch = r.startReplacements(allowed)
	}
	s.Zones = r.zonesAfter(s.Launch)
	return s
}

// scaleDown ends the members that are least useful: not ready, then drifted, then from the fullest zone, then the newest.
func (r *poolNodes) scaleDown(pool *state.Pool) []Candidate {
	usefulness := func(x, y *state.NodeClaim) int {
		return cmp.Or(compareBools(x.IsReady(), y.IsReady()), compareBools(y.Drifted(), x.Drifted()))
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
	var candidates []Candidate
	for range len(r.members) - r.replicas {
		zone := slices.MinFunc(slices.Sorted(maps.Keys(byZone)), func(x, y string) int {
			return cmp.Or(usefulness(byZone[x][0], byZone[y][0]), cmp.Compare(len(byZone[y]), len(byZone[x])))
		})
		candidates = append(candidates, Candidate{byZone[zone][0], reason, message})
		byZone[zone] = byZone[zone][1:]
		if len(byZone[zone]) == 0 {
			delete(byZone, zone)
		}
	}
	return candidates
}

// completeReplacements ends the members whose replacement is ready, and the replacements that are no longer wanted.
func (r *poolNodes) completeReplacements(replace bool, allowed int) []Candidate {
	var candidates []Candidate
	end := func(c *state.NodeClaim, reason state.TerminationReason, message string) {
		if c.IsReady() && r.ready <= r.replicas {
			return // something else has gone missing, and this one is needed
		}
		if c.IsReady() {
			r.ready--
		}
		r.draining++
		candidates = append(candidates, Candidate{c, reason, message})
	}
	for _, old := range r.members {
		switch next := r.replacements[old.ID]; {
		case next == nil:
		case !replace || !old.Drifted():
			end(next, state.Unwanted, old.ID+" no longer needs replacing")
		case next.Drifted() && !next.IsReady():
			end(next, state.Unwanted, "it drifted before it was ready")
		case next.IsReady() && r.draining < allowed:
			end(old, state.Replaced, "it has drifted, and "+next.ID+" is ready in its place")
		}
	}
	return candidates
}

// startReplacements picks the longest drifted members, as many as the budget has left.
func (r *poolNodes) startReplacements(allowed int) []state.Allocation {
	allowed -= r.draining + len(r.replacements)
	var drifted []*state.NodeClaim
	for _, c := range r.members {
		if r.replacements[c.ID] != nil {
			continue
		}
		if !c.IsReady() {
			allowed--
		}
		if c.Drifted() {
			drifted = append(drifted, c)
		}
	}
	slices.SortStableFunc(drifted, func(x, y *state.NodeClaim) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	var allocations []state.Allocation
	for _, c := range drifted[:min(max(allowed, 0), len(drifted))] {
		allocations = append(allocations, state.Allocation{Replaces: c.ID, Count: 1})
	}
	return allocations
}

func (r *poolNodes) zonesAfter(allocations []state.Allocation) map[string]int {
	leaving := map[string]bool{}
	for _, s := range allocations {
		leaving[s.Replaces] = true
	}
	zones := map[string]int{}
	for _, c := range r.members {
		if !leaving[c.ID] {
			zones[cmp.Or(r.replacements[c.ID], c).Zone()]++
		}
	}
	return zones
}

func compareBools(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return 1
	default:
		return -1
	}
}
