package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/budget"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// OwnedByStandby machines last until they are adopted, drift, age, or give way.
const OwnedByStandby OwnerKind = "standby"

// GaveWay ends a standby machine whose room is wanted.
const GaveWay TerminationReason = "GaveWay"

// StandbyIndex summarizes a pool's standby machines, so that seeing whether there are any, or enough, reads no claim.
type StandbyIndex struct {
	Machines map[string]StandbyEntry `json:"machines,omitempty"`
	// Blocked is why some are missing.
	Blocked Reason `json:"blocked,omitzero"`
	Hits    int    `json:"hits,omitempty"`
	Misses  int    `json:"misses,omitempty"`
	// Untagged lists the adopted machines that lack their requests' tags in EC2.
	Untagged []string `json:"untagged,omitempty"`
}

// StandbyEntry is what the index holds of a claim.
type StandbyEntry struct {
	Launched time.Time        `json:"launched"`
	Need     resources.Vector `json:"need,omitzero"`
	Ready    bool             `json:"ready,omitempty"`
	Drifted  bool             `json:"drifted,omitempty"`
	Impaired bool             `json:"impaired,omitempty"`
	Ending   bool             `json:"ending,omitempty"`
}

// indexStandby brings the index in line with a standby's claim, or takes the claim out. It reports whether that changed the index.
func (tx *Txn) indexStandby(c *NodeClaim, present bool) bool {
	index := &tx.UsageOf(c.Pool).Standby
	put(&tx.standbys, c.ID, c)
	was, listed := index.Machines[c.ID]
	if !present {
		delete(index.Machines, c.ID)
		return listed
	}
	put(&index.Machines, c.ID, c.standbyEntry())
	return was != c.standbyEntry()
}

func (c *NodeClaim) standbyEntry() StandbyEntry {
	return StandbyEntry{c.Launched, c.StandbyNeed, c.IsReady(), c.Drifted() || c.Expiring(), !c.Impaired.IsZero(), !c.Active()}
}

// WhyOutdated says why a standby machine must be replaced, or returns "".
func (c *NodeClaim) WhyOutdated(spec *api.Standby, now time.Time) string {
	return c.standbyEntry().whyOutdated(spec, now)
}

// Standbys returns the claims of a pool's standby machines, ending ones included, oldest first.
func (tx *Txn) Standbys(pool string) []*NodeClaim {
	return tx.readStandbys(pool, func(StandbyEntry) bool { return true })
}

func (tx *Txn) readStandbys(pool string, wanted func(StandbyEntry) bool) (claims []*NodeClaim) {
	entries := tx.UsageOf(pool).Standby.Machines
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		if !wanted(entries[id]) {
			continue
		}
		if tx.standbys[id] == nil {
			put(&tx.standbys, id, &NodeClaim{ID: id, ClaimTemplate: ClaimTemplate{Pool: pool}})
			tx.unread = append(tx.unread, tx.standbys[id])
		}
		claims = append(claims, tx.standbys[id])
	}
	tx.readWanted()
	// A claim is read after the index, and may have been adopted or removed in between.
	claims = slices.DeleteFunc(claims, func(c *NodeClaim) bool { return c.Owner != OwnedByStandby })
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int { return x.Launched.Compare(y.Launched) })
	return claims
}

// StandbyWanted is how many standby machines a pool should have now.
func (tx *Txn) StandbyWanted(p *Pool) int {
	spec := p.Spec.Standby
	if spec == nil || p.Deleting() {
		return 0
	}
	window, err := budget.ParseWindow(spec.Schedule, spec.Duration)
	if err != nil || !window.Open(tx.Now) || tx.ClassRecord(p.ClassName()).Deleting() {
		return 0
	}
	return spec.Count
}

// StandbyMissing is how many standby machines a pool should launch now. It is negative if there are too many.
func (tx *Txn) StandbyMissing(p *Pool) int {
	u, missing := tx.UsageOf(p.Name), tx.StandbyWanted(p)
	for _, e := range u.Standby.Machines {
		if !e.Ending {
			missing--
		}
	}
	for _, l := range u.InFlight {
		if l.Owner == OwnedByStandby {
			missing -= l.Count
		}
	}
	return missing
}

// whyOutdated says why a standby machine must be replaced, or returns "".
func (e StandbyEntry) whyOutdated(spec *api.Standby, now time.Time) string {
	switch {
	case spec == nil || e.Ending:
		return ""
	case e.Drifted:
		return "the standby has drifted or expired"
	case e.Impaired:
		return "the standby fails EC2's status checks"
	case e.Need != resources.Of(spec.Resources):
		return "spec.standby.resources has changed"
	case reached(after(e.Launched, spec.MaxAge.Value()), now):
		return fmt.Sprintf("the standby reached its maxAge of %s", spec.MaxAge)
	}
	return ""
}

// NeedsStandbyUpdate reports whether a pool has standby machines to launch or to end.
func (tx *Txn) NeedsStandbyUpdate(p *Pool) bool {
	index := tx.UsageOf(p.Name).Standby
	for _, e := range index.Machines {
		if e.whyOutdated(p.Spec.Standby, tx.Now) != "" {
			return true
		}
	}
	return tx.StandbyMissing(p) != 0 || index.Blocked.Code != ""
}

// ByUsefulness sorts standby machines, the least useful first: those that are not ready, then the oldest.
func ByUsefulness(claims []*NodeClaim) []*NodeClaim {
	usable := func(c *NodeClaim) int { return c.counts().Ready - c.counts().Drifted }
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int {
		return cmp.Or(cmp.Compare(usable(x), usable(y)), x.Launched.Compare(y.Launched))
	})
	return claims
}

// GiveWay ends the standby machines that a reason names as being in a demand's way, and returns them.
func (tx *Txn) GiveWay(why Reason) []*NodeClaim {
	if why.InTheWay == nil {
		return nil
	}
	for _, c := range why.InTheWay.Standbys {
		tx.Terminate(c, GaveWay, "demand that waits for a limit needs the standby's room")
	}
	return why.InTheWay.Standbys
}

// SetStandbyBlocked records why a pool lacks standby machines. A zero reason clears it.
func (tx *Txn) SetStandbyBlocked(p *Pool, why Reason) {
	u := tx.UsageOf(p.Name)
	if why = why.after(u.Standby.Blocked, tx.Now); why != u.Standby.Blocked {
		u.Standby.Blocked = why
		tx.Put(u)
	}
}
