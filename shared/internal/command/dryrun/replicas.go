package dryrun

import (
	"cmp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// replicas is the machines that a pool keeps at a count, and their moves.
type replicas struct {
	owner  state.OwnerKind
	claims []*state.NodeClaim
	moves  []*state.Move
}

// runStaticPool plays a static pool forward until it is steady, or stands still.
func (r *dryRun) runStaticPool(pool *state.Pool, set *replicas) {
	if policy := &pool.Spec.Disruption; budget.Allowed(policy.Budgets, pool.Replicas(), r.tx.Now) > 0 {
		policy.Budgets = []api.Budget{{Nodes: "100%"}} // an open budget sets a roll's pace, not where it ends
	}
	for {
		moved, stalled := r.moveReplicas(pool, set)
		if moved || r.assumeReady(set.claims) {
			continue
		}
		l, why := r.planner.NextStatic(r.tx, pool, provisioning.History{})
		switch {
		case r.giveWay(why):
		case l != nil:
			launched := r.assumeLaunched(l, "")
			set.claims, r.newStatic = append(set.claims, launched...), append(r.newStatic, launched...)
		case why.Code != r.tx.UsageOf(pool.Name).Blocked.Code:
			r.tx.SetBlocked(pool, why) // an expired machine then goes without its replacement
		default:
			r.wait(api.KindNodePool, pool.Name, cmp.Or(why, stalled))
			return
		}
	}
}

// moveReplicas carries out the next commands, and reports whether there were any.
func (r *dryRun) moveReplicas(pool *state.Pool, set *replicas) (moved bool, stalled state.Reason) {
	in := disruption.Input{Claims: set.claims, Moves: set.moves}
	if r.cluster != nil && r.tx.HasNodes(pool) {
		in.Cluster = simulation.New(r.planner, r.tx, simulation.Input{Cluster: r.cluster})
	}
	plan := disruption.DecideReplicas(r.tx, in, pool, set.owner)
	for _, c := range plan.Commands {
		c.Apply(r.tx, r.newID)
		set.moves = slices.DeleteFunc(set.moves, func(m *state.Move) bool { return m.ID == c.ID })
		if c.Stage == state.Launching {
			set.moves = append(set.moves, c.Move)
		}
		for _, machine := range c.Machines {
			if !machine.Active() && machine.Termination.Reason == state.Replaced {
				r.end(&r.Replaced, machine, cmp.Or(machine.Drift.Message, c.Message))
			} else if !machine.Active() {
				r.end(&r.Ended, machine, c.Message)
			}
		}
		r.tx.Flush()
	}
	set.claims = slices.DeleteFunc(set.claims, func(c *state.NodeClaim) bool { return !c.Active() })
	return len(plan.Commands) > 0, plan.Stalled[pool.Name]
}
