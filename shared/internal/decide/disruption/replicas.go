package disruption

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// DecideReplicas is Decide for a static pool or for a pool's standbys, which launch what they lack by themselves.
// It first takes their moves a stage further, and starts new ones only once there is none to take.
func DecideReplicas(tx *state.Txn, in Input, p *state.Pool, owner state.OwnerKind) Plan {
	e := newEvaluation(tx, in)
	g := e.group(p, owner)
	if u := tx.UsageOf(p.Name); g.room == state.RoomInReplicas {
		// Only some of the claims have been read, so the usage does the counting.
		g.size, g.leaving = p.Replicas(), u.Machines-u.Staying()
		g.unready += max(p.Replicas()-u.Ready, 0)
	}
	e.advanceReplicas(g)
	if len(e.plan.Commands) > 0 || g.room == state.RoomForPods {
		return e.plan
	}
	e.runMethods()
	return e.finish()
}

func (e *Evaluation) advanceReplicas(g *Group) {
	u := e.tx.UsageOf(g.Name)
	spare, draining := u.Ready-g.Replicas(), u.Machines-u.Active
	// Nothing is booting or draining, and the limits leave no room for another machine.
	atLimit := !u.Blocked.Limits.IsZero() && u.Machines == u.Ready && spare >= 0 && len(u.InFlight) == 0
	forcedFirst := func(x, y *state.Move) int {
		return cmp.Or(count(y.Reason.Forced())-count(x.Reason.Forced()), x.Started.Compare(y.Started), cmp.Compare(x.Claims[0], y.Claims[0]))
	}
	for i, m := range slices.SortedFunc(slices.Values(g.launching), forcedFirst) {
		_, set := e.machinesOf(m)
		m = e.escalated(g, m, set)
		c, settled := e.recheck(g, m, set)
		forced, hasRoom := m.Reason.Forced(), spare > 0 || settled && !set[0].IsReady()
		switch {
		case c.Next == state.Undone:
		case !forced && i >= g.Replicas():
			c = c.undo("its pool has been scaled down")
		case !forced && !hasRoom && u.BootFailures.Paused(e.tx.ConfigVersionOf(g.Pool), e.tx.Now):
			c = c.undo("its replacement has failed to boot, and the pool is paused")
		case !settled, !forced && draining >= e.budget(g, m.Reason):
			continue
		case hasRoom, forced && draining <= g.stuck && (atLimit || !e.RequeueAt(m.Started.Add(state.MaxLaunching))):
			c.Next, spare, draining = state.Draining, spare-count(set[0].IsReady()), draining+1
		default:
			continue
		}
		e.plan.Commands = append(e.plan.Commands, c)
	}
}

// escalated returns a static pool's move with a forced reason, if one has come to apply to its machine. A roll may
// wait for ever for a replacement or a budget, and must not keep a machine that has expired or failed meanwhile.
func (e *Evaluation) escalated(g *Group, m *state.Move, set []*Candidate) *state.Move {
	if m.Reason.Forced() || len(set) == 0 {
		return m
	}
	for _, reason := range ailments {
		cause := e.cause(g, set[0], reason)
		if cause == "" || reason == state.Unhealthy && (e.RequeueAt(g.fault(set[0]).Due) || g.tooManyUnhealthy().Code != "") {
			continue
		}
		forced := *m
		forced.Reason, forced.Message = reason, cause
		return &forced
	}
	return m
}

// ClaimsNeeded names the claims of a static pool that DecideReplicas must be given: those in a move, and the next to be repaired,
// replaced or removed. If the usage's index cannot say which they are, it needs all of them, and the index rebuilt from them.
func ClaimsNeeded(tx *state.Txn, p *state.Pool, cluster Cluster) (ids []string, all bool) {
	u := tx.UsageOf(p.Name)
	var nodes map[string]*Node
	if cluster != nil {
		nodes = cluster.Nodes(p.Name)
	}
	next := 1 + max(len(u.Static.Moves), min(budget.Allowed(p.Spec.Disruption.Budgets, p.Replicas(), tx.Now), maxReplacing))
	expiring, complete := u.Static.Expiring.First(next)
	ids = slices.Concat(expiring, u.Impaired, u.Nodes.Leaving, slices.Collect(maps.Keys(u.Static.Moves)))
	all = !u.Indexed() || !complete
	if rolls(p, state.OwnedByStaticPool) && u.Static.Drifted.Any() {
		for id, n := range nodes {
			next += count(isProtected(cluster, id, n))
		}
		drifted, complete := u.Static.Drifted.First(next)
		ids, all = append(ids, drifted...), all || !complete
		if u.Ready < u.Active { // a replacement may drift before it is ready
			ids = append(ids, slices.Concat(slices.Collect(maps.Values(u.Static.Newest))...)...)
		}
	}
	for id, n := range nodes {
		if n.Fault.What != "" {
			ids = append(ids, id)
		}
	}
	if surplus := u.Staying() - p.Replicas(); surplus > 0 {
		least, complete := leastUseful(u, surplus, cluster, nodes)
		ids, all = append(ids, least...), all || !complete
	}
	slices.Sort(ids)
	return slices.Compact(ids), all
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
