package consolidation

import (
	"fmt"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Recheck says why a move must be undone rather than evict its first pod, or returns "". claims are the IDs of the machines that it
// ends, and in.Busy must name their move. The room for their pods must be ready: open Nodes, or the move's initialized replacements.
func Recheck(planner *provisioning.Planner, tx *state.Txn, in Input, reason Reason, claims []string) (why string) {
	l := newLook(planner, tx, in)
	p, machines := l.machinesOf(claims)
	if len(machines) == 0 {
		return ""
	}
	if reason == Unhealthy {
		return l.recheckRepair(p, machines)
	}
	if l.allowed(p, reason) < 0 {
		return p.budgetClosed(reason).Message
	}
	var nodes []*scheduling.Node
	for _, m := range machines {
		if why := l.recheckMachine(p, m, reason); why != "" {
			return fmt.Sprintf("%s stays: %s", m.ID, why)
		}
		nodes = append(nodes, m.node)
	}
	ready := l.readyReplacements(in.Busy[machines[0].ID])
	l.reserve(claims, scheduling.Options{Quick: true, Machines: func(m *scheduling.Machine) bool { return !ready[m.InstanceID] }})
	plan := l.scheduler.Without(nodes, scheduling.Options{NoLaunch: true, Machines: func(m *scheduling.Machine) bool { return ready[m.InstanceID] }})
	if len(plan.Unplaced) > 0 {
		return describeUnplaced(plan.Unplaced[0])
	}
	return ""
}

// machinesOf leaves out the claims that are ending anyway, or have lost their Node.
func (l *look) machinesOf(claims []string) (of *pool, machines []*machine) {
	for _, p := range l.pools {
		for _, m := range p.machines {
			if n := l.Cluster.NodeOf(m.ID); n != nil && slices.Contains(claims, m.ID) {
				m.node, m.pods = n, n.ReschedulablePods()
				of, machines = p, append(machines, m)
			}
		}
	}
	return of, machines
}

func (l *look) recheckRepair(p *pool, machines []*machine) string {
	for _, m := range machines {
		if what, _ := fault(m.NodeClaim, m.node); what == "" {
			return m.ID + " stays: it has recovered"
		}
	}
	return l.tooManyUnhealthy(p).Message
}

func (l *look) recheckMachine(p *pool, m *machine, reason Reason) string {
	switch {
	case reason == Empty && !m.isEmpty():
		return "it is no longer empty"
	case reason == Drifted && !l.isDrifted(p, m):
		return "it is no longer to be replaced for drift"
	}
	// Pods that ended meanwhile only add to the savings.
	if why := l.blocker(p, m, reason); why.Code != NotSettled {
		return why.Message
	}
	return l.podBlocker(m).Message
}

// readyReplacements returns the IDs of a move's machines whose Nodes are initialized and Ready.
func (l *look) readyReplacements(move string) map[string]bool {
	ready := map[string]bool{}
	for _, c := range l.Claims {
		if n := l.Cluster.NodeOf(c.ID); c.Move == move && n != nil && c.Active() && !c.Node.Initialized.IsZero() && isReady(n) {
			ready[c.ID] = true
		}
	}
	return ready
}
