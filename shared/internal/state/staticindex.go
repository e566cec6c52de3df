package state

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// StaticIndex summarizes a static pool's active machines, so that replacing or removing one does not read them all.
type StaticIndex struct {
	// Zones counts them, and Joined those that have a Node.
	Zones  map[string]int `json:"zones,omitempty"`
	Joined int            `json:"joined,omitempty"`
	// Newest lists the last few that were launched in each zone, oldest first.
	Newest   map[string][]string `json:"newest,omitempty"`
	Drifted  Shortlist           `json:"drifted,omitzero"`
	Expiring Shortlist           `json:"expiring,omitzero"`
	// Moves holds, by machine, the move that waits for its replacement.
	Moves map[string]IndexedMove `json:"moves,omitempty"`
}

// IndexedMove is a static pool's move. Its machine no longer counts toward the replicas, so the pool launches another.
type IndexedMove struct {
	ID string `json:"id"`
	// Zone is empty if the machine has ended for another reason.
	Zone string `json:"zone,omitempty"`
	// OnDemandType is its instance type, if it is on-demand. The replacement may have what it takes from commitments.
	OnDemandType string `json:"onDemandType,omitempty"`
}

func indexedMove(m *Move, c *NodeClaim) IndexedMove {
	indexed := IndexedMove{ID: m.ID, Zone: c.Zone()}
	if c.CapacityType() == compute.OnDemand {
		indexed.OnDemandType = c.Labels[requirement.InstanceType]
	}
	return indexed
}

// Shortlist names the machines that have been in some state for longest.
type Shortlist struct {
	IDs []string `json:"ids,omitempty"`
	// Truncated is set if it has had to leave one out.
	Truncated bool `json:"truncated,omitempty"`
}

// These keep the usage item small.
const (
	MaxShortlist     = 500
	maxIndexedNewest = 10
)

// set adds a machine or removes it, and reports whether that changed the list.
func (l *Shortlist) set(id string, member bool) bool {
	switch i := slices.Index(l.IDs, id); {
	case i >= 0 && !member:
		l.IDs = slices.Delete(l.IDs, i, i+1)
	case i >= 0 || !member || l.Truncated:
		return false
	case len(l.IDs) == MaxShortlist:
		l.Truncated = true
	default:
		l.IDs = append(l.IDs, id)
	}
	return true
}

// First returns up to n of the machines, and whether the list is sure to have had them all.
func (l Shortlist) First(n int) (ids []string, complete bool) {
	return l.IDs[:min(n, len(l.IDs))], !l.Truncated || n <= len(l.IDs)
}

// Any reports whether there may be a machine in the state.
func (l Shortlist) Any() bool { return len(l.IDs) > 0 || l.Truncated }

// Indexed reports whether the index covers all of a static pool's machines. If it does not, it must be rebuilt.
func (u *Usage) Indexed() bool { return total(u.Static.Zones) == u.Active }

// StayingZones counts, by zone, the machines that count toward the replicas.
func (index *StaticIndex) StayingZones() map[string]int {
	zones := maps.Clone(index.Zones)
	for _, m := range index.Moves {
		add(&zones, m.Zone, -1)
	}
	return zones
}

// Staying counts the machines of a static pool that count toward its replicas.
func (u *Usage) Staying() int {
	staying := u.Active
	for _, m := range u.Static.Moves {
		if m.Zone != "" {
			staying--
		}
	}
	return staying
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// count adds a machine that has become active or, with sign -1, takes out one that no longer is.
func (index *StaticIndex) count(c *NodeClaim, sign int) {
	if sign == 0 {
		return
	}
	add(&index.Zones, c.Zone(), sign)
	if c.Joined() {
		index.Joined += sign
	}
	newest := slices.DeleteFunc(index.Newest[c.Zone()], func(id string) bool { return id == c.ID })
	if sign > 0 {
		newest = append(newest, c.ID)
	} else if m, moving := index.Moves[c.ID]; moving {
		index.Moves[c.ID] = IndexedMove{ID: m.ID}
	}
	put(&index.Newest, c.Zone(), newest[max(len(newest)-maxIndexedNewest, 0):])
	if len(newest) == 0 {
		delete(index.Newest, c.Zone())
	}
}

// RebuildIndex derives a static pool's index from all of its claims, and writes it if that changes it.
func (tx *Txn) RebuildIndex(pool string, claims []*NodeClaim) {
	u := tx.UsageOf(pool)
	index := StaticIndex{Moves: u.Static.Moves}
	claims = slices.DeleteFunc(slices.Clone(claims), func(c *NodeClaim) bool { return !c.Active() })
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int { return x.Launched.Compare(y.Launched) })
	for _, c := range claims {
		index.count(c, 1)
		index.Expiring.set(c.ID, c.Expiring())
	}
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int { return x.Drift.Since.Compare(y.Drift.Since) })
	for _, c := range claims {
		index.Drifted.set(c.ID, c.Drift.Reason != "")
	}
	if !SameJSON(u.Static, index) {
		u.Static = index
		tx.Put(u)
	}
}
