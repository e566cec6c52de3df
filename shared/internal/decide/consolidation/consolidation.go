// Package consolidation decides which machines for pods to end or replace. It is pure.
//
// Decide first sets room aside for the pods that are pending or already moving. In each pool it then takes, in turn, the machines
// that are unhealthy (repair.go), empty, out of date (replace.go), and dearer than their pods need (search.go), by enough to be
// worth the evictions (savings.go, pacing.go). Package scheduling says where the pods of each set of machines would go,
// and each move takes the ones before it as done.
package consolidation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reason is why machines go.
type Reason string

// The reasons. Budgets know the first three, and count DaemonSetDoesNotFit as Drifted. They do not hold the other two back.
const (
	Empty               Reason = "Empty"
	Underutilized       Reason = "Underutilized"
	Drifted             Reason = "Drifted"
	Expired             Reason = "Expired"
	Unhealthy           Reason = "Unhealthy"
	DaemonSetDoesNotFit Reason = "DaemonSetDoesNotFit"
)

// Codes of the reasons for which a machine stays.
const (
	NotOpen          = "NotOpen"
	Busy             = "Busy"
	DoNotDisrupt     = "DoNotDisrupt"
	PodBudget        = "PodDisruptionBudget"
	ExpectsPods      = "ExpectsPods"
	Policy           = "ConsolidationPolicy"
	NotSettled       = "ConsolidateAfter"
	BudgetClosed     = "BudgetClosed"
	NoRoom           = "NoRoom"
	RollHalted       = "RollHalted"
	SavesTooLittle   = "SavesTooLittle"
	EvictsTooMany    = "EvictsTooMany"
	TooFewSpotTypes  = "TooFewSpotTypes"
	TooManyUnhealthy = "TooManyUnhealthy"
)

// Input is what Decide and Recheck decide from.
type Input struct {
	Cluster *scheduling.Cluster
	// Claims must have all the machines for pods, and any other that has a Node and is ending.
	Claims []*state.NodeClaim
	// Machines are those in flight, as for scheduling.Schedule.
	Machines []scheduling.Machine
	// Busy names the claims to leave alone. Each maps to the move under way that ends it, as in its replacements'
	// ClaimTemplate.Move, or else to CoolingDown. Those in a move use up budgets, and their pods keep the room that they need.
	Busy map[string]string
	// Preview has Decide ignore the pools' budgets and the wait of consolidateAfter. Its moves are to be shown, not made.
	Preview bool
}

// CoolingDown marks a busy claim that is in no move, such as one whose move was undone a moment ago.
const CoolingDown = ""

// Plan is the moves to start now, which can all run at once.
type Plan struct {
	Moves []Move
	// Blocked says why each other active machine for pods stays, in the order of their IDs.
	Blocked []Blocked
	// NextLook is when the passing of time could first change the plan. Until then it holds for as long as
	// Cluster.Generation, the claims, the pools and Busy stay as they are. It is at most an hour away, as prices change.
	NextLook time.Time
}

// Move ends some machines of one pool, once there is room for their pods.
type Move struct {
	Pool   string
	Reason Reason
	// Message says why, for an event.
	Message string
	// Claims holds the IDs of the machines that go, at most MaxClaims. Pods counts those of their pods that need room elsewhere.
	Claims []string
	Pods   int
	// Replacements are ready for Planner.Next. They may be in other pools, and there are none if the pods fit on other Nodes.
	Replacements []provisioning.Demand
	// Before is the price of the machines that go, and After that of the replacements at their cheapest offerings.
	Before, After api.Price
}

// MaxClaims bounds a move, so that one transaction can end all its machines.
const MaxClaims = 20

// Blocked is a machine that stays.
type Blocked struct {
	Claim  string
	Reason state.Reason
}

// look is one call of Decide or Recheck.
type look struct {
	Input
	planner   *provisioning.Planner
	tx        *state.Txn
	pools     map[string]*pool
	scheduler *scheduling.Scheduler
	plan      Plan
}

// Decide returns the next moves.
func Decide(planner *provisioning.Planner, tx *state.Txn, in Input) Plan {
	l := newLook(planner, tx, in)
	l.reserve(nil, scheduling.Options{Scatter: true, Quick: true})
	names := slices.Sorted(maps.Keys(l.pools))
	for _, step := range []func(*pool){l.repair, l.endEmpty, l.replaceOutdated, l.save} {
		for _, name := range names {
			step(l.pools[name])
		}
	}
	for _, p := range l.pools {
		for _, m := range p.machines {
			if !m.chosen {
				l.plan.Blocked = append(l.plan.Blocked, Blocked{m.ID, m.blocked})
			}
		}
	}
	slices.SortFunc(l.plan.Blocked, func(x, y Blocked) int { return cmp.Compare(x.Claim, y.Claim) })
	return l.plan
}

func newLook(planner *provisioning.Planner, tx *state.Txn, in Input) *look {
	l := &look{Input: in, planner: planner, tx: tx, pools: map[string]*pool{}, plan: Plan{NextLook: tx.Now.Add(time.Hour)}}
	for _, c := range slices.SortedFunc(slices.Values(in.Claims), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) }) {
		if c.Owner == state.OwnedByPods {
			l.admit(c)
		}
	}
	for _, refusal := range tx.Unavailable().Entries {
		l.lookAgainAt(refusal.Until)
	}
	return l
}

// reserve sets room aside for the pods that are pending or on their way out, but for those of some claims.
func (l *look) reserve(except []string, options scheduling.Options) {
	in := scheduling.Input{Cluster: l.Cluster, Machines: l.Machines, Leaving: map[string]bool{}}
	claims := map[string]*state.NodeClaim{}
	for _, c := range l.Claims {
		claims[c.ID] = c
		if n := l.Cluster.NodeOf(c.ID); n != nil && l.isLeaving(c, n) && !slices.Contains(except, c.ID) {
			in.Leaving[n.Name] = true
		}
	}
	in.Held = drain.Held(l.Cluster, claims, l.tx.Now)
	l.scheduler = scheduling.NewScheduler(l.planner, l.tx, in)
	l.scheduler.Reserve(new(l.scheduler.Schedule(options)))
}

func (l *look) isLeaving(c *state.NodeClaim, n *scheduling.Node) bool {
	return !c.Active() || l.Busy[c.ID] != CoolingDown || n.DeletionTimestamp != nil
}

// lookAgainAt brings NextLook forward to a time, and reports whether that is still to come.
func (l *look) lookAgainAt(t time.Time) (inFuture bool) {
	if t.After(l.tx.Now) && t.Before(l.plan.NextLook) {
		l.plan.NextLook = t
	}
	return t.After(l.tx.Now)
}
