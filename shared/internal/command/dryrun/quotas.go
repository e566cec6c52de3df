package dryrun

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// enforceQuotas puts pools under the quotas as they would be, before anything is launched.
func (r *dryRun) enforceQuotas(ctx context.Context, _ []manifest.Document) error {
	tx, month, spent := r.tx, state.StartOfMonth(r.tx.Now), map[string]api.Price{}
	if slices.ContainsFunc(tx.AllQuotas(), func(q *state.Quota) bool { return q.Spec.MonthlySpend != nil }) {
		report, err := r.store.Cost(ctx, state.ByPool, month)
		if err != nil {
			return err
		}
		spent = report.DollarsByName()
	}
	for _, q := range tx.AllQuotas() {
		tx.EnforceQuota(q, math.MaxInt)
		tx.RecordSpend(q, month, spent)
	}
	tx.Flush()
	for i, o := range r.Objects {
		if q := tx.Quota(o.Name); o.Kind == api.KindQuota && q != nil {
			ready := tx.QuotaReadiness(q)
			r.Objects[i].Ready, r.Objects[i].Note = &ready, describeQuota(view.Quota(tx.Snapshot, q))
			if ready.Status != api.True {
				r.Unready = append(r.Unready, Wait{o.Ref, ready.Reason, ready.Message})
			}
		}
	}
	return nil
}

func describeQuota(q *api.Quota) string {
	if len(q.Status.Pools) == 0 {
		return ""
	}
	note := fmt.Sprintf("it covers %s", strings.Join(q.Status.Pools, ", "))
	if q.Spec.MonthlySpend != nil {
		note += "; " + q.Status.Conditions.Get(api.WithinBudget).Message
	}
	return note
}

// changesQuotas reports whether the manifests name a quota, which may let a static pool that waits for it go on.
func (r *dryRun) changesQuotas() bool {
	return slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Kind == api.KindQuota })
}
