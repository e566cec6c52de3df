package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

func (a *auditor) notef(format string, args ...any) {
	a.report.Notes = append(a.report.Notes, fmt.Sprintf(format, args...))
}

// noteConditions says what today's price leaves out, and what the saving depends on.
func (a *auditor) noteConditions(rest outcome) {
	stays := map[string]bool{}
	for _, m := range rest.machines() {
		stays[m.claim.ID] = true
	}
	var budgets, slowPools []string
	leaving, reserved := 0, 0
	for _, m := range a.today.machines() {
		if isLeaving(a.cluster.Node(m.claim.ID)) {
			leaving++
		}
		if m.claim.Labels[requirement.CapacityType] == string(compute.Reserved) {
			reserved++
		}
		if stays[m.claim.ID] {
			continue
		}
		budgets = append(budgets, a.surging[m.claim.ID]...)
		if waitsLong(a.poolOf(m)) {
			slowPools = append(slowPools, m.claim.Pool)
		}
	}
	if committed := a.hourlyCommitment(); committed > 0 {
		a.notef("Commitments of $%s an hour are paid either way, so these figures leave them out, with all that they cover.", committed)
	}
	if leaving > 0 {
		a.notef("Today's price includes %s being drained, so it may be above the usual.", plural.Count(leaving, "Node"))
	}
	if reserved > 0 {
		a.notef("Capacity reservations count as paid for already: %s.", plural.Count(reserved, "Node"))
	}
	if budgets = distinct(budgets); len(budgets) > 0 {
		a.notef("To keep %s, new pods start before old ones go. That needs the right to patch pods.", plural.Count(len(budgets), "PodDisruptionBudget"))
	}
	if len(slowPools) > 0 {
		a.notef("The saving waits for consolidateAfter or a budget's schedule in NodePool %s.", strings.Join(distinct(slowPools), ", "))
	}
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func isLeaving(n *scheduling.Node) bool {
	return n.DeletionTimestamp != nil || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == scheduling.TaintDisrupted })
}

// waitsLong is true of a pool whose own settings can put a move off for an hour or more.
func waitsLong(p *api.NodePool) bool {
	d := &p.Spec.Disruption
	after, _ := time.ParseDuration(string(d.ConsolidateAfter)) // Never, or none, is no wait
	return after >= time.Hour || slices.ContainsFunc(d.Budgets, func(b api.Budget) bool { return b.Schedule != "" })
}
