// Package quota puts pools under the quotas that select them, and follows what they spend.
package quota

import (
	"context"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// poolsPerCommit keeps a transaction small, since any launch in one of its pools makes it fail.
const poolsPerCommit = 20

// Reconcile brings the named quotas up to date. They share one reading of the month's cost.
func Reconcile(ctx context.Context, run *reconcile.Run, names []string) {
	c := &controller{run: run, month: state.StartOfMonth(time.Now())}
	run.ReconcileEach(ctx, reconcile.Quotas, names, func(name string) error { return c.reconcile(ctx, name) })
}

type controller struct {
	run   *reconcile.Run
	month time.Time
	// spent is each pool's cost in the month. It is nil until a quota needs it.
	spent map[string]api.Price
}

func (c *controller) reconcile(ctx context.Context, name string) error {
	tx, err := c.run.Store.Begin(ctx, state.Scope{All: true})
	if err != nil {
		return err
	}
	q := tx.Quota(name)
	if q == nil {
		c.requeueAllDemand(tx, tx.QuotaRecord(name))
		return nil
	}
	if q.Spec.MonthlySpend != nil {
		if err := c.readSpend(ctx); err != nil {
			return err
		}
	}
	wasEnforced, wasSpent := q.IsEnforced(), q.IsSpent()
	for done := false; !done; {
		done = tx.EnforceQuota(q, poolsPerCommit)
		tx.RecordSpend(q, c.month, c.spent)
		if err := c.run.Commit(ctx, tx); err != nil {
			return err
		}
	}
	if !wasEnforced {
		c.requeueAllDemand(tx, q)
	} else if wasSpent != q.IsSpent() {
		c.run.RequeueWaitingFor(tx, q)
	}
	c.requeueAtThreshold(tx, q)
	return nil
}

func (c *controller) readSpend(ctx context.Context) error {
	if c.spent != nil {
		return nil
	}
	report, err := c.run.Store.Cost(ctx, state.ByPool, c.month)
	if err != nil {
		return err
	}
	c.spent = report.DollarsByName()
	return nil
}

// requeueAtThreshold keeps a threshold that falls between two sweeps to about a second.
func (c *controller) requeueAtThreshold(tx *state.Txn, q *state.Quota) {
	var hourly api.Price
	for _, u := range tx.UsagesUnder(q) {
		hourly += api.Price(u.Used[resources.HourlyPrice])
	}
	var at time.Time
	if wait := q.NextThreshold(hourly); wait > 0 {
		at = tx.Now.Add(wait)
	}
	c.run.RequeueAt(reconcile.Quotas, q.Name, at)
}

// requeueAllDemand follows an edit or a deletion. The quota's queue is not enough: what could never fit waits in none.
func (c *controller) requeueAllDemand(tx *state.Txn, q *state.Quota) {
	c.run.Requeue(reconcile.PendingRequests, q.Queue())
	c.run.Requeue(reconcile.PendingRequests, reconcile.AllPending)
	c.run.RequeueCluster(reconcile.WholeCluster)
	for _, p := range tx.AllPools() {
		if tx.NeedsScalingOrRoll(p) {
			c.run.Requeue(reconcile.StaticPools, p.Name)
		}
		if tx.NeedsStandbyUpdate(p) {
			c.run.Requeue(reconcile.Standbys, p.Name)
		}
	}
}
