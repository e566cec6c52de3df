package disruption

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// report shows why machines stay: on their pools, on their Nodes, and for `fleetwright plan`, which also lists the next moves.
func (r reconciler) report(ctx context.Context, plan disruption.Plan, report *state.SavingsReport) error {
	var events []*corev1.Event
	for _, b := range plan.Blocked {
		needsPerson := slices.Contains([]string{disruption.DoNotDisrupt, disruption.PodBudget, disruption.NoRoom, disruption.RollHalted}, b.Reason.Code)
		if n := r.NodeOf(b.Claim); n != nil && needsPerson && disruption.Outdated(r.Config.Pool(b.Claim.Pool), b.Claim) {
			message := b.Reason.Code + ": the Node is due to be replaced, but " + b.Reason.Message
			events = append(events, cycle.EventAbout(n.Node, "Node", corev1.EventTypeNormal, "DisruptionBlocked", message))
		}
	}
	r.Announce(ctx, events...)
	for _, pool := range r.Config.AllPools() {
		why, decided := plan.Stalled[pool.Name]
		if pool.Static() && !decided || r.Config.UsageOf(pool.Name).Stalled == why {
			continue
		}
		err := r.Update(ctx, state.Scope{Pools: []string{pool.Name}}, func(tx *state.Txn) error {
			if current := tx.Pool(pool.Name); current != nil {
				tx.SetStalled(current, why)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if r.reports.defers(report, cycle.DigestOf(report) != r.Status.SavingsDigest, time.Now()) {
		return nil
	}
	return r.StoreReport(ctx, report, func(s *state.ClusterStatus) *string { return &s.SavingsDigest })
}

// savingsReport names each machine once: in a next move, or else with what keeps it.
func savingsReport(blocked []disruption.Blocked, next []disruption.Command) *state.SavingsReport {
	type key struct{ pool, reason, message string }
	report, moving := &state.SavingsReport{}, map[string]bool{}
	for _, c := range next {
		report.Next = append(report.Next, *c.Move)
		for _, id := range c.Claims {
			moving[id] = true
		}
	}
	groups, size := map[key]int{}, 0
	for _, b := range blocked {
		k := key{b.Claim.Pool, b.Reason.Code, b.Reason.Message}
		if moving[b.Claim.ID] {
			if b.Reason.Code == disruption.BudgetClosed {
				report.AwaitBudget = append(report.AwaitBudget, b.Claim.ID)
			}
			continue
		}
		if size > cycle.MaxReport {
			report.Omitted++
			continue
		}
		if _, known := groups[k]; !known {
			groups[k], size = len(report.Groups), size+len(k.message)+2*cycle.EntryOverhead
			report.Groups = append(report.Groups, state.BlockedGroup{Pool: k.pool, Reason: k.reason, Message: k.message})
		}
		report.Groups[groups[k]].Machines = append(report.Groups[groups[k]].Machines, b.Claim.ID)
		size += len(b.Claim.ID) + len(`"",`)
	}
	return report
}
