package disruption

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// reportSavings stores the next moves and why machines stay, and shows on each pool whether its roll has halted.
func (r reconciler) reportSavings(ctx context.Context, next []consolidation.Move, blocked []consolidation.Blocked) error {
	all, err := r.AllClaims(ctx)
	if err != nil {
		return err
	}
	blocked = slices.DeleteFunc(blocked, func(b consolidation.Blocked) bool { return all[b.Claim] == nil })
	type key struct{ pool, reason, message string }
	var report state.SavingsReport
	for _, plan := range next {
		report.Next = append(report.Next, moveOf(plan))
	}
	groups, size, halted := map[key]int{}, 0, map[string]state.Reason{}
	for _, b := range blocked {
		k := key{all[b.Claim].Pool, b.Reason.Code, b.Reason.Message}
		if k.reason == consolidation.RollHalted {
			halted[k.pool] = b.Reason
		}
		if size > cycle.MaxReport {
			report.Omitted++
			continue
		}
		if _, known := groups[k]; !known {
			groups[k], size = len(report.Groups), size+len(k.message)+2*cycle.EntryOverhead
			report.Groups = append(report.Groups, state.BlockedGroup{Pool: k.pool, Reason: k.reason, Message: k.message})
		}
		report.Groups[groups[k]].Machines = append(report.Groups[groups[k]].Machines, b.Claim)
		size += len(b.Claim) + len(`"",`)
	}
	for _, pool := range r.Config.AllPools() {
		if pool.Static() || r.Config.UsageOf(pool.Name).Blocked == halted[pool.Name] {
			continue
		}
		err := r.Update(ctx, state.Scope{Pools: []string{pool.Name}}, func(tx *state.Txn) error {
			if current := tx.Pool(pool.Name); current != nil {
				tx.SetBlocked(current, halted[pool.Name])
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return r.StoreReport(ctx, &report, func(s *state.ClusterStatus) *string { return &s.SavingsDigest })
}
