// Package disruption decides which machines to end or replace. It is pure.
package disruption

import (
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

// poolNodes sorts the active machines among those of a static pool's claims that were read. Its counts are of the whole pool.
type poolNodes struct {
	replicas int
	// members count toward the replicas. replacements holds, by member, the machine that was launched to replace it.
	members      []*state.NodeClaim
	replacements map[string]*state.NodeClaim

	memberCount, ready, notReady, draining int
}

func poolNodesOf(pool *state.Pool, u *state.Usage, claims []*state.NodeClaim) *poolNodes {
	r := &poolNodes{
		replicas: pool.Replicas(), replacements: map[string]*state.NodeClaim{},
		ready: u.Ready, notReady: u.Active - u.Ready, draining: u.Machines - u.Active,
	}
	for _, c := range claims {
		switch {
		case !c.Active():
		case u.Static.Replacements[c.Replaces] == c.ID:
			r.replacements[c.Replaces] = c
		default:
			r.members = append(r.members, c)
		}
	}
	r.memberCount = u.Active - len(r.replacements)
	return r
}

// maxReplacing bounds the replacements in progress, whatever the budget, so that the usage item stays small.
const maxReplacing = state.MaxIndexedDrifted / 2

// ClaimsNeeded names the claims that PlanStaticPool must be given: those in a replacement, and the next to be replaced or removed.
// If the usage's index cannot say which they are, it needs all of them, and the index rebuilt from them.
func ClaimsNeeded(tx *state.Txn, pool *state.Pool) (ids []string, all bool) {
	u := tx.UsageOf(pool.Name)
	replacing := len(u.Static.Replacements)
	if !u.Indexed() {
		return nil, true
	}
	if surplus := u.Active - replacing - pool.Replicas(); surplus > 0 {
		return scaleDownCandidates(u, surplus)
	}
	next := 0
	if pool.Spec.Disruption.OnDrift == api.Replace {
		next = min(u.Drifted, replacing+min(budget.Allowed(pool.Spec.Disruption.Budgets, pool.Replicas(), tx.Now), maxReplacing), state.MaxIndexedDrifted)
	}
	if len(u.Static.Drifted) < next {
		return nil, true
	}
	ids = slices.Clone(u.Static.Drifted[:next])
	for old, replacement := range u.Static.Replacements {
		ids = append(ids, old, replacement)
	}
	slices.Sort(ids)
	return slices.Compact(ids), false
}

// PlanStaticPool decides a static pool's next command from its usage and the ClaimsNeeded.
// It keeps no memory of a roll: the claims say where it stands.
func PlanStaticPool(tx *state.Txn, pool *state.Pool, claims []*state.NodeClaim) Command {
	u := tx.UsageOf(pool.Name)
	r := poolNodesOf(pool, u, claims)
	if r.memberCount > r.replicas {
		return Command{Drain: r.scaleDown(pool, u)}
	}
	// Until the machines have been compared with the latest edit, their Drifted marks may be out of date.
	checked, allowed := pool.Checked == tx.ConfigVersionOf(pool), budget.Allowed(pool.Spec.Disruption.Budgets, r.replicas, tx.Now)
	replace := pool.Spec.Disruption.OnDrift == api.Replace
	var s Command
	if checked {
		s.Drain = r.completeReplacements(replace, allowed)
	}
	switch {
	case len(s.Drain) > 0 || len(u.InFlight) > 0:
	case r.memberCount < r.replicas:
		s.Launch = []state.Allocation{{Count: r.replicas - r.memberCount}}
	case !checked || !replace || u.Drifted == 0:
	case u.BootFailures.Failing(tx.ConfigVersionOf(pool)):
		s.Blocked = state.Reasonf(RollHalted, "keeping %s: %s", plural.Count(u.Drifted, "drifted machine"), u.BootFailures.Describe())
	case allowed == 0:
		s.Blocked = state.Reasonf(BudgetClosed, "keeping %s until spec.disruption.budgets allow a replacement", plural.Count(u.Drifted, "drifted machine"))
	default:
		s.Launch = r.startReplacements(allowed)
	}
	s.Zones = r.zonesAfter(u, s.Launch)
	return s
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
