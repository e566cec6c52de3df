package disruption

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ToCordon returns, by instance id, the outdated machines to keep new pods off. kube-scheduler would otherwise give
// them the successors of the pods that a roll evicts, and the roll would evict those again.
func ToCordon(tx *state.Txn, claims []*state.NodeClaim, moves []*state.Move) map[string]bool {
	podsMoving := slices.ContainsFunc(moves, func(m *state.Move) bool {
		return m.AvoidsOutdated && (m.Stage == state.Launching || m.Stage == state.Draining && tx.Now.Sub(m.Since) < state.SlowDrain)
	})
	rolling := map[string]bool{}
	for _, p := range tx.AllPools() {
		rolling[p.Name] = p.Static() && isRolling(tx, p)
	}
	cordoned := map[string]bool{}
	for _, c := range claims {
		if !Outdated(tx.Pool(c.Pool), c) || !c.IsReady() || c.Joining() || !tx.Serves(tx.Pool(c.Pool)) {
			continue
		}
		if p := tx.Pool(c.Pool); podsMoving || p.Deleting() || rolling[p.Name] {
			cordoned[c.ID] = true
		}
	}
	return cordoned
}

// isRolling reports whether a static pool is draining a machine, or is on its way to.
func isRolling(tx *state.Txn, p *state.Pool) bool {
	u := tx.UsageOf(p.Name)
	replacing := u.Blocked.Code == "" || u.Active > p.Replicas()
	return u.Machines > u.Active || len(u.Static.Moves) > 0 && replacing && budget.Allowed(p.Spec.Disruption.Budgets, p.Replicas(), tx.Now) > 0
}
