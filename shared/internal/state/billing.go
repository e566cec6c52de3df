package state

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// Billing says since when a machine's time has been charged to its present owner, and under which tags.
type Billing struct {
	Since time.Time `json:"since"`
	Tags  tags.Set  `json:"tags,omitempty"`
}

// Billed reports whether the machine's time is being counted.
func (c *NodeClaim) Billed() bool { return !c.Billing.Since.IsZero() }

// ListPrice is the machine's as it was at launch.
func (c *NodeClaim) ListPrice() price.List { return price.List(c.Size[resources.HourlyPrice]) }

// LedgerEntry holds the machines that one transaction started or stopped billing. It is written with their claims, so each
// counts once, and it is a new item, so it conflicts with nothing. The sweep folds entries into the daily totals.
type LedgerEntry struct {
	Versioned
	ID      string       `json:"id"`
	Changes []RateChange `json:"changes"`
}

// RateChange is machines of one kind that start, or with a negative rate stop, costing money.
type RateChange struct {
	At           time.Time `json:"at"`
	Pool         string    `json:"pool"`
	Request      string    `json:"request,omitempty"`
	InstanceType string    `json:"type"`
	Tags         tags.Set  `json:"tags,omitempty"`
	Rate         Rate      `json:"rate"`
}

func (c RateChange) sameKind(o RateChange) bool {
	return c.At.Equal(o.At) && c.Pool == o.Pool && c.Request == o.Request && c.InstanceType == o.InstanceType && maps.Equal(c.Tags, o.Tags)
}

// startBilling charges a machine's time to its owner from now on. Later sets of tags win.
func (tx *Txn) startBilling(c *NodeClaim, since time.Time, sets ...tags.Set) {
	c.Billing = Billing{Since: since, Tags: tags.OfUsers(sets...)}
	tx.changeRate(c, since, 1)
	tx.Put(c)
}

// ensureBilling bills a machine that has no entry in the ledger for all of its time.
func (tx *Txn) ensureBilling(c *NodeClaim) {
	if c.Billed() {
		return
	}
	var own tags.Set
	if r := tx.Requests[c.Request]; r != nil {
		own = r.Spec.Tags
	}
	tx.startBilling(c, c.Launched, tx.ClassRecord(c.Class()).Spec.Tags, own)
}

// correctBilling moves the start of a machine's billing to its launch time in EC2. A launch
// that was repeated after a crash does not know which of its attempts made the machines.
func (tx *Txn) correctBilling(c *NodeClaim, launchTime time.Time) {
	const precision = 2 * time.Second // EC2 gives whole seconds
	if !launchTime.IsZero() && c.LaunchedFor == nil && c.TakenOver.IsZero() && !c.converted() && launchTime.Sub(c.Billing.Since).Abs() > precision {
		tx.changeRate(c, c.Billing.Since, -1)
		tx.startBilling(c, launchTime, c.Billing.Tags)
	}
}

// stopBilling ends the charge to a machine's present owner.
func (tx *Txn) stopBilling(c *NodeClaim) {
	tx.ensureBilling(c)
	until := slices.MaxFunc([]time.Time{tx.Now, c.Billing.Since}, time.Time.Compare) // workers' clocks differ
	tx.changeRate(c, until, -1)
	if r := tx.Requests[c.Request]; r != nil {
		r.Spent += api.Price(float64(c.Size[resources.HourlyPrice]) * until.Sub(c.Billing.Since).Hours())
		tx.Put(r)
	}
}

func (tx *Txn) changeRate(c *NodeClaim, at time.Time, sign int) {
	change := RateChange{
		At: at, Pool: c.Pool, Request: c.Request, InstanceType: c.Labels[requirement.InstanceType], Tags: c.Billing.Tags,
		Rate: Rate{}.Plus(Rate{Machines: 1, Price: c.Size[resources.HourlyPrice], Extras: c.Extras}, sign),
	}
	entry := tx.ledgerEntry(c)
	if i := slices.IndexFunc(entry.Changes, change.sameKind); i >= 0 {
		entry.Changes[i].Rate = entry.Changes[i].Rate.Plus(change.Rate, 1)
	} else {
		entry.Changes = append(entry.Changes, change)
	}
}

// ledgerEntry returns the change's one entry. A new one is named after the claim and the version of it that the change replaces.
func (tx *Txn) ledgerEntry(c *NodeClaim) *LedgerEntry {
	for _, r := range tx.change.Puts {
		if entry, ok := r.(*LedgerEntry); ok {
			return entry
		}
	}
	entry := &LedgerEntry{ID: fmt.Sprintf("%s#%d", c.ID, c.Version)}
	if !c.TakenOver.IsZero() { // it may have had a claim before, whose versions began at zero too
		entry.ID += fmt.Sprintf("#%d", c.TakenOver.UnixNano())
	}
	tx.Put(entry)
	return entry
}
