package state

import (
	"fmt"
	"maps"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Spend is what a quota's pools have cost in a month.
type Spend struct {
	Month string `json:"month"`
	// ByPool keeps the amounts of pools that have left the quota or been deleted, so neither wins money back.
	ByPool map[string]api.Price `json:"byPool,omitempty"`
	// Reached is the highest threshold that has been announced, in percent.
	Reached int `json:"reached,omitempty"`
}

const (
	nearlySpent = 80
	fullySpent  = 100
	monthLayout = "2006-01"
)

// Total sums the pools.
func (s Spend) Total() (total api.Price) {
	for _, amount := range s.ByPool {
		total += amount
	}
	return total
}

// StartOfMonth returns the first moment of a time's UTC month.
func StartOfMonth(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// IsSpent reports whether the quota's monthlySpend holds launches back.
func (q *Quota) IsSpent() bool { return q.Spec.MonthlySpend != nil && q.Spend.Reached == fullySpent }

// DescribeSpent says why a spent quota lets nothing launch, and the way out.
func (q *Quota) DescribeSpent() string {
	return fmt.Sprintf("its monthlySpend of $%s is spent for %s, so launches wait for the next month, and no machine is ended: raise it to go on",
		q.Spec.MonthlySpend, q.Spend.Month)
}

// RecordSpend takes in what each pool has cost in a month, and announces the thresholds that a quota's pools have passed.
func (tx *Txn) RecordSpend(q *Quota, month time.Time, byPool map[string]api.Price) {
	budget, next := q.Spec.MonthlySpend, Spend{Month: month.Format(monthLayout)}
	if budget == nil || next.Month < q.Spend.Month {
		return
	}
	announced := 0
	if next.Month == q.Spend.Month {
		next.ByPool, announced = maps.Clone(q.Spend.ByPool), q.Spend.Reached
	}
	for pool, amount := range byPool {
		if q.covers(pool) {
			put(&next.ByPool, pool, max(amount, next.ByPool[pool])) // two workers may report out of order
		}
	}
	for _, threshold := range []struct {
		percent int
		event   api.EventType
	}{{nearlySpent, api.QuotaNearlySpent}, {fullySpent, api.QuotaSpent}} {
		if next.Total()*100 < *budget*api.Price(threshold.percent) {
			break
		}
		next.Reached = threshold.percent
		if announced < threshold.percent {
			tx.RecordEvent(threshold.event, q)
		}
	}
	if !SameJSON(next, q.Spend) {
		q.Spend = next
		tx.Put(q)
	}
}

// NextThreshold returns how long it takes, at an hourly price, until a quota passes its next threshold. It is zero for not within a day.
func (q *Quota) NextThreshold(hourly api.Price) time.Duration {
	if q.Spec.MonthlySpend == nil || q.IsSpent() || hourly <= 0 {
		return 0
	}
	threshold := *q.Spec.MonthlySpend
	if q.Spend.Reached < nearlySpent {
		threshold = threshold * nearlySpent / 100
	}
	hours := float64(threshold-q.Spend.Total()) / float64(hourly)
	if hours > Day.Hours() {
		return 0
	}
	return max(time.Duration(hours*float64(time.Hour)), time.Second)
}
