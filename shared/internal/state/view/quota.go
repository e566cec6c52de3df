package view

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Quota returns a quota as users read it.
func Quota(s *state.Snapshot, q *state.Quota) *api.Quota {
	status := api.QuotaStatus{Conditions: withWarnings(&q.ObjectMeta, api.Conditions{condition.True(api.ValidationSucceeded), s.QuotaReadiness(q)})}
	var used resources.Vector
	for _, u := range s.UsagesUnder(q) {
		status.Pools, used = append(status.Pools, u.Pool), used.Plus(u.Used)
	}
	status.Resources = used.Quantities()
	if budget := q.Spec.MonthlySpend; budget != nil && q.Spend.Month != "" {
		status.Month, status.Spent = q.Spend.Month, q.Spend.Total()
		within := trueCondition(api.WithinBudget, api.WithinBudget, fmt.Sprintf("$%.2f of $%s is spent", status.Spent.Dollars(), budget), time.Time{})
		if q.IsSpent() {
			within = condition.False(api.WithinBudget, "MonthlySpendReached", q.DescribeSpent())
		}
		status.Conditions = append(status.Conditions, within)
	}
	return &api.Quota{TypeMeta: api.TypeOf(api.KindQuota), Metadata: metadata(&q.Identity, q.Versioned), Spec: q.Spec, Status: status}
}
