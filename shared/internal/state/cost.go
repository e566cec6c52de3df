package state

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// Day is the span of one CostTotal. Days are UTC's.
const Day = 24 * time.Hour

// CostRetention is how long daily totals are kept.
const CostRetention = 400 * Day

// Dimension is a way to divide cost.
type Dimension string

// The dimensions, beside those of ByTag.
const (
	ByPool         Dimension = "pool"
	ByRequest      Dimension = "request"
	ByInstanceType Dimension = "instance-type"
)

// ByTag divides cost by the values of a tag.
func ByTag(key string) Dimension { return Dimension("tag:" + key) }

// Rate is a number of machines, and their list price and extras in microdollars an hour.
type Rate struct {
	Machines int                 `json:"machines,omitempty"`
	Price    int64               `json:"price,omitempty"`
	Extras   price.Extras[int64] `json:"extras,omitzero"`
}

// Plus returns r + times × o.
func (r Rate) Plus(o Rate, times int) Rate {
	return Rate{r.Machines + times*o.Machines, r.Price + int64(times)*o.Price, r.Extras.Plus(o.Extras, int64(times))}
}

// Over returns what the rate comes to in a span.
func (r Rate) Over(span time.Duration) Cost {
	anHour := Cost{Dollars: api.Price(r.Price).Dollars(), Hours: float64(r.Machines), Extras: price.InDollars(r.Extras)}
	return Cost{}.Plus(anHour, span.Hours())
}

// Cost is an amount of machine time, and its price. Dollars is at list prices, and Extras comes on top.
type Cost struct {
	Dollars float64               `json:"dollars"`
	Hours   float64               `json:"hours"`
	Extras  price.Extras[float64] `json:"extras,omitzero"`
}

// Plus returns c + times × o.
func (c Cost) Plus(o Cost, times float64) Cost {
	return Cost{c.Dollars + times*o.Dollars, c.Hours + times*o.Hours, c.Extras.Plus(o.Extras, times)}
}

// CostKey names a CostTotal.
type CostKey struct {
	Dimension Dimension `json:"dimension"`
	Name      string    `json:"name"`
	// Day is a date such as 2026-12-01, or AllDays.
	Day string `json:"day"`
}

// AllDays is the Day of the total over all time, whose Rate is therefore that of the machines that run now. It sorts after every date.
const AllDays = "all"

// CostTotal sums the RateChanges of one name on one day. Sums do not depend on the order in which
// changes arrive, and a machine that only keeps running needs no write. decide/cost turns them into dollars.
type CostTotal struct {
	Versioned
	CostKey
	// Rate is the net change.
	Rate Rate `json:"rate,omitzero"`
	// Correction is what the day cost, less what it would have if its last rate had held since midnight.
	Correction Cost `json:"correction,omitzero"`
}

// Expires implements Expiring.
func (t *CostTotal) Expires() time.Time {
	day, _ := time.Parse(time.DateOnly, t.Day) // AllDays gives the zero time
	return after(day, CostRetention+Day)
}

// Keys names the totals that the change belongs in.
func (c RateChange) Keys() (keys []CostKey) {
	names := map[Dimension]string{ByPool: c.Pool, ByInstanceType: c.InstanceType}
	if c.Request != "" {
		names[ByRequest] = c.Request
	}
	for key, value := range c.Tags {
		names[ByTag(key)] = value
	}
	for _, d := range slices.Sorted(maps.Keys(names)) {
		keys = append(keys, CostKey{d, names[d], c.At.UTC().Format(time.DateOnly)}, CostKey{d, names[d], AllDays})
	}
	return keys
}

// Add takes in a change that belongs in the total.
func (t *CostTotal) Add(c RateChange) {
	t.Rate = t.Rate.Plus(c.Rate, 1)
	if t.Day != AllDays {
		t.Correction = t.Correction.Plus(c.Rate.Over(c.At.Sub(c.At.Truncate(Day))), -1)
	}
}

// LedgerRevision is rewritten whenever entries are folded. A reader that finds it unchanged has seen each change exactly once.
type LedgerRevision struct{ Versioned }

// FoldLedger moves changes from the first entries into the totals, as many as a number of
// items allows. An entry may be left with some. It returns the entries that still have any.
func (tx *Txn) FoldLedger(entries []*LedgerEntry, maxItems int) (rest []*LedgerEntry) {
	revision := &LedgerRevision{}
	tx.unread = append(tx.unread, revision)
	totals := map[CostKey]*CostTotal{}
	var changes []RateChange
	var keys []CostKey
	for len(entries) > 0 {
		entry := entries[0]
		added := slices.DeleteFunc(entry.Changes[0].Keys(), func(k CostKey) bool { return totals[k] != nil })
		if tx.Items()+len(keys)+len(added)+2 > maxItems { // with this entry and the revision
			break
		}
		for _, key := range added {
			totals[key] = &CostTotal{CostKey: key}
			tx.unread = append(tx.unread, totals[key])
		}
		keys = append(keys, added...)
		changes = append(changes, entry.Changes[0])
		entry.Changes = entry.Changes[1:]
		if len(entry.Changes) > 0 {
			tx.Put(entry)
		} else {
			tx.Delete(entry)
			entries = entries[1:]
		}
	}
	tx.readWanted()
	for _, c := range changes {
		for _, key := range c.Keys() {
			totals[key].Add(c)
		}
	}
	for _, key := range keys {
		tx.storeTotal(totals[key])
	}
	tx.Put(revision)
	return entries
}

func (tx *Txn) storeTotal(t *CostTotal) {
	if t.Day != AllDays || t.Rate != (Rate{}) {
		tx.Put(t)
	} else if t.Version > 0 {
		tx.Delete(t)
	}
}
