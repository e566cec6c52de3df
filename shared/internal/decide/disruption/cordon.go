package disruption

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ToCordon returns, by instance id, the outdated machines to keep new pods off. kube-scheduler would otherwise give
// them the successors of the pods that a roll evicts, and the roll would evict those again.
func ToCordon(tx *state.Txn, claims []*state.NodeClaim, moves []*state.Move) map[string]bool {
	podsMoving := slices.ContainsFunc(moves, func(m *state.Move) bool {
		return m.AvoidsOutdated && (m.Stage == state.Launching || m.Stage == state.Draining && tx.Now.Sub(m.Since) < slowDrain)
	})
	cordoned := map[string]bool{}
	for _, c := range claims {
		if !Outdated(tx.Pool(c.Pool), c) || !c.IsReady() || c.Joining() {
			continue
		}
		u := tx.UsageOf(c.Pool)
		p := tx.Pool(c.Pool)
		rolling := p.Static() && (u.Machines > min(u.Ready, p.Replicas()) || len(u.Static.Moves) > 0 && u.Blocked.Code == "")
		if podsMoving || rolling || p.Deleting() {
			cordoned[c.ID] = true
		}
	}
	return cordoned
}
