package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reasons for which a roll stands still.
const (
	RollHalted   = "RollHalted"
	BudgetClosed = "BudgetClosed"
)

// Steering is a static pool's next move: machines to end or, failing that, to launch.
type Steering struct {
	End []Ending
	// Shares has one for the missing machines, or one for each replacement.
	Shares []state.Share
	// Wait says why a roll is not going on.
	Wait state.Wait

	// zones counts the machines that are staying.
	zones map[string]int
}

// Ending is a machine to end, and why.
type Ending struct {
	Claim   *state.Claim
	Reason  state.EndReason
	Message string
}

// roster sorts a static pool's active machines.
type roster struct {
	replicas int
	// members count toward the replicas. A member's understudy was launched to replace it.
	members       []*state.Claim
	understudies  map[string]*state.Claim
	ready, ending int
}

func rosterOf(pool *state.Pool, claims []*state.Claim) *roster {
	r := &roster{replicas: pool.Replicas(), understudies: map[string]*state.Claim{}}
	active := map[string]bool{}
	for _, c := range claims {
		active[c.ID] = c.Active()
	}
	for _, c := range claims {
		switch {
		case !c.Active():
			r.ending++
			continue
		case active[c.Replaces] && r.understudies[c.Replaces] == nil:
			r.understudies[c.Replaces] = c
		default:
			r.members = append(r.members, c)
		}
		if c.IsReady() {
			r.ready++
		}
	}
	return r
}

// Steer decides a static pool's next move from all of its claims. It keeps no
// memory of a roll: the claims say where it stands.
func Steer(b *state.Books, pool *state.Pool, claims []*state.Claim) Steering {
	r := rosterOf(pool, claims)
	if len(r.members) > r.replicas {
		return Steering{End: r.scaleDown(pool)}
	}
	// Until the machines have been compared with the latest edit, their Drifted marks may be out of date.
	judged, allowed := pool.Checked == b.BasisOf(pool), budget.Allowed(pool.Spec.Disruption.Budgets, r.replicas, b.Now)
	replace := pool.Spec.Disruption.OnDrift == api.Replace
	var s Steering
	if judged {
		s.End = r.handOver(replace, allowed)
	}
	switch u := b.UsageOf(pool.Name); {
	case len(s.End) > 0 || len(u.Open) > 0:
	case len(r.members) < r.replicas:
		s.Shares = []state.Share{{Count: r.replicas - len(r.members)}}
	case !judged || !replace || u.Drifted == 0:
	case u.Boots.Failing(b.BasisOf(pool)):
		s.Wait = wait(RollHalted, "keeping %s: %s", plural.Count(u.Drifted, "drifted machine"), u.Boots.Describe())
	case allowed == 0:
		s.Wait = wait(BudgetClosed, "keeping %s until spec.disruption.budgets allow a replacement", plural.Count(u.Drifted, "drifted machine"))
	default:
		s.Shares = r.replacements(allowed)
	}
	s.zones = r.zonesAfter(s.Shares)
	return s
}

// scaleDown ends the members that are least use: not ready, then drifted, then from the fullest zone, then the newest.
func (r *roster) scaleDown(pool *state.Pool) []Ending {
	use := func(x, y *state.Claim) int {
		return cmp.Or(compareBools(x.IsReady(), y.IsReady()), compareBools(y.Drifted(), x.Drifted()))
	}
	byZone := map[string][]*state.Claim{}
	for _, c := range slices.SortedStableFunc(slices.Values(r.members), func(x, y *state.Claim) int {
		return cmp.Or(use(x, y), y.Launched.Compare(x.Launched))
	}) {
		byZone[c.Zone()] = append(byZone[c.Zone()], c)
	}
	reason, message := state.ScaledDown, fmt.Sprintf("the pool was scaled to %d", r.replicas)
	if pool.Deleting() {
		reason, message = state.Deleted, "the pool was deleted"
	}
	var endings []Ending
	for range len(r.members) - r.replicas {
		zone := slices.MinFunc(slices.Sorted(maps.Keys(byZone)), func(x, y string) int {
			return cmp.Or(use(byZone[x][0], byZone[y][0]), cmp.Compare(len(byZone[y]), len(byZone[x])))
		})
		endings = append(endings, Ending{byZone[zone][0], reason, message})
		if byZone[zone] = byZone[zone][1:]; len(byZone[zone]) == 0 {
			delete(byZone, zone)
		}
	}
	return endings
}

// handOver ends the members whose understudy is ready, and the understudies that are no longer wanted.
func (r *roster) handOver(replace bool, allowed int) []Ending {
	var endings []Ending
	end := func(c *state.Claim, reason state.EndReason, message string) {
		if c.IsReady() && r.ready <= r.replicas {
			return // something else has gone missing, and this one is needed
		}
		if c.IsReady() {
			r.ready--
		}
		r.ending++
		endings = append(endings, Ending{c, reason, message})
	}
	for _, old := range r.members {
		switch next := r.understudies[old.ID]; {
		case next == nil:
		case !replace || !old.Drifted():
			end(next, state.Unwanted, old.ID+" no longer needs replacing")
		case next.Drifted() && !next.IsReady():
			end(next, state.Unwanted, "it drifted before it was ready")
		case next.IsReady() && r.ending < allowed:
			end(old, state.Replaced, "it has drifted, and "+next.ID+" is ready in its place")
		}
	}
	return endings
}

// replacements picks the longest drifted members, as many as the budget has left.
func (r *roster) replacements(allowed int) []state.Share {
	allowed -= r.ending + len(r.understudies)
	var drifted []*state.Claim
	for _, c := range r.members {
		if r.understudies[c.ID] != nil {
			continue
		}
		if !c.IsReady() {
			allowed--
		}
		if c.Drifted() {
			drifted = append(drifted, c)
		}
	}
	slices.SortStableFunc(drifted, func(x, y *state.Claim) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	var shares []state.Share
	for _, c := range drifted[:min(max(allowed, 0), len(drifted))] {
		shares = append(shares, state.Share{Replaces: c.ID, Count: 1})
	}
	return shares
}

func (r *roster) zonesAfter(shares []state.Share) map[string]int {
	leaving := map[string]bool{}
	for _, s := range shares {
		leaving[s.Replaces] = true
	}
	zones := map[string]int{}
	for _, c := range r.members {
		if !leaving[c.ID] {
			zones[cmp.Or(r.understudies[c.ID], c).Zone()]++
		}
	}
	return zones
}

// NextStatic is Next for a steering's shares. It launches in the emptiest zone that can take machines.
func (p *Planner) NextStatic(b *state.Books, pool *state.Pool, s Steering, tried Tried) (*state.Launch, state.Wait) {
	d := Demand{Pool: pool.Name, Static: true, Shares: s.Shares, Tried: tried}
	for _, share := range s.Shares {
		d.Count += share.Count
	}
	var zones []string
	if class := b.Class(pool.ClassName()); class != nil {
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, subnet.Zone)
		}
	}
	emptier := func(x, y string) int { return cmp.Or(cmp.Compare(s.zones[x], s.zones[y]), strings.Compare(x, y)) }
	slices.SortFunc(zones, emptier)
	for zones = slices.Compact(zones); len(zones) > 0; zones = zones[1:] {
		inZone := d.with(requirement.Zone, zones[0])
		inZone.Count = evenShare(zones, s.zones, d.Count)
		if l, why := p.Next(b, inZone); why.Reason == "" {
			return l, why
		}
	}
	return p.Next(b, d)
}

// evenShare is how many of count machines go to zones[0] if each goes to the emptiest zone.
func evenShare(zones []string, have map[string]int, count int) int {
	levels := make([]int, len(zones))
	for i, zone := range zones {
		levels[i] = have[zone]
	}
	for range count {
		levels[slices.Index(levels, slices.Min(levels))]++
	}
	return levels[0] - have[zones[0]]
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
