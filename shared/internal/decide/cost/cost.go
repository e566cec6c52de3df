// Package cost turns the stored totals, and the ledger's entries that are not in them yet, into what machines have cost.
package cost

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Records is what the table holds about cost, at one moment. Totals may leave out the days before those asked about.
type Records struct {
	Totals []*state.CostTotal
	Ledger []*state.LedgerEntry
}

// Report is the cost of a span of whole days, up to now.
type Report struct {
	// Items has the dearest first.
	Items []Item
	// Days has an entry for every day, oldest first.
	Days  []Day
	Total state.Cost
}

// Item is the cost of one pool, request, instance type or tag value.
type Item struct {
	Name string `json:"name"`
	state.Cost
	// Rate is that of its machines that still run.
	Rate state.Rate `json:"-"`
}

// Day is the cost of one day.
type Day struct {
	Date string `json:"date"`
	state.Cost
}

// Unattributed names the item of the machines that have no request, or lack the tag. Neither can be spelled so.
const Unattributed = "(none)"

// negligible is less than any machine's time, and more than the rounding of sums: 4 ms.
const negligible = 1e-6

// Sum reports the cost by a dimension from the start of since's day. The records must also hold the totals by pool, which cover every machine.
func Sum(records Records, by state.Dimension, since, now time.Time) Report {
	report := sum(records, state.ByPool, since, now)
	if by != state.ByPool {
		part := sum(records, by, since, now)
		report.Items = part.Items
		if rest := report.Total.Plus(part.Total, -1); rest.Hours > negligible {
			report.Items = append(report.Items, Item{Name: Unattributed, Cost: atLeastZero(rest)})
		}
	}
	slices.SortStableFunc(report.Items, func(a, b Item) int { return cmp.Compare(b.Dollars, a.Dollars) })
	return report
}

func sum(records Records, by state.Dimension, since, now time.Time) (report Report) {
	since, now = since.UTC().Truncate(state.Day), now.UTC()
	for _, entry := range records.Ledger {
		for _, change := range entry.Changes {
			if change.At.After(now) { // the reader's clock is behind a worker's
				now = change.At.UTC()
			}
		}
	}
	for day := since; !day.After(now); day = day.Add(state.Day) {
		report.Days = append(report.Days, Day{Date: day.Format(time.DateOnly)})
	}
	totals := totalsByName(records, by)
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		item := Item{Name: name, Rate: totals[name][state.AllDays].Rate}
		// Going back from today, a day's last rate is the present one less all later changes.
		rate := item.Rate
		for i, day := range slices.Backward(report.Days) {
			total, midnight := totals[name][day.Date], since.Add(time.Duration(i)*state.Day)
			spent := atLeastZero(rate.Over(min(now.Sub(midnight), state.Day)).Plus(total.Correction, 1))
			item.Cost, report.Days[i].Cost = item.Plus(spent, 1), day.Plus(spent, 1)
			rate = rate.Plus(total.Rate, -1)
		}
		if item.Hours > negligible || item.Rate.Machines > 0 {
			report.Items, report.Total = append(report.Items, item), report.Total.Plus(item.Cost, 1)
		}
	}
	return report
}

// totalsByName returns a dimension's totals by name and day, as they will be once the ledger is folded.
func totalsByName(records Records, by state.Dimension) map[string]map[string]state.CostTotal {
	totals := map[string]map[string]state.CostTotal{}
	set := func(t state.CostTotal) {
		if t.Dimension != by {
			return
		}
		if totals[t.Name] == nil {
			totals[t.Name] = map[string]state.CostTotal{}
		}
		totals[t.Name][t.Day] = t
	}
	for _, t := range records.Totals {
		set(*t)
	}
	for _, entry := range records.Ledger {
		for _, change := range entry.Changes {
			for _, key := range change.Keys() {
				t := totals[key.Name][key.Day]
				t.CostKey = key
				t.Add(change)
				set(t)
			}
		}
	}
	return totals
}

func atLeastZero(c state.Cost) state.Cost {
	e := &c.Extras
	for _, amount := range []*float64{&c.Dollars, &c.Hours, &e.Disks, &e.PublicAddress, &e.License, &e.CPUCredits, &e.PerNode} {
		*amount = max(*amount, 0)
	}
	return c
}

// DollarsByName returns what each item cost.
func (r Report) DollarsByName() map[string]api.Price {
	dollars := map[string]api.Price{}
	for _, item := range r.Items {
		dollars[item.Name] = api.Price(item.Dollars * float64(api.Dollar))
	}
	return dollars
}
