package state

import (
	"cmp"
	"maps"
	"slices"
)

// StaticIndex summarizes a static pool's active machines, so that replacing or removing one does not read them all.
type StaticIndex struct {
	// Zones counts them.
	Zones map[string]int `json:"zones,omitempty"`
	// Newest lists the last few that were launched in each zone, oldest first.
	Newest map[string][]string `json:"newest,omitempty"`
	// Drifted lists those that have been drifted longest, up to MaxIndexedDrifted.
	Drifted []string `json:"drifted,omitempty"`
	// Replacements holds, by machine, the one that was launched to replace it.
	Replacements map[string]string `json:"replacements,omitempty"`
}

// These keep the usage item small.
const (
	MaxIndexedDrifted = 500
	maxIndexedNewest  = 10
)

// Indexed reports whether the index covers all of a static pool's machines. It does not if some are from format 1.
func (u *Usage) Indexed() bool {
	total := 0
	for _, count := range u.Static.Zones {
		total += count
	}
	return total == u.Active
}

// updateIndex applies a change of a claim's counts. It is called before the usage's own counts change.
func (u *Usage) updateIndex(c *NodeClaim, delta ClaimCounts) {
	index := &u.Static
	add(&index.Zones, c.Zone(), delta.Active)
	if delta.Drifted < 0 {
		index.Drifted = slices.DeleteFunc(index.Drifted, func(id string) bool { return id == c.ID })
	} else if delta.Drifted > 0 && len(index.Drifted) == u.Drifted && u.Drifted < MaxIndexedDrifted {
		index.Drifted = append(index.Drifted, c.ID)
	}
	if delta.Active < 0 {
		maps.DeleteFunc(index.Replacements, func(old, replacement string) bool { return old == c.ID || replacement == c.ID })
		index.removeNewest(c)
	} else if delta.Active > 0 {
		index.addNewest(c)
		if c.Replaces != "" {
			index.addReplacement(c)
		}
	}
}

func (index *StaticIndex) addNewest(c *NodeClaim) {
	ids := index.Newest[c.Zone()]
	ids = append(ids, c.ID)
	put(&index.Newest, c.Zone(), ids[max(len(ids)-maxIndexedNewest, 0):])
}

func (index *StaticIndex) removeNewest(c *NodeClaim) {
	if ids := slices.DeleteFunc(index.Newest[c.Zone()], func(id string) bool { return id == c.ID }); len(ids) > 0 {
		index.Newest[c.Zone()] = ids
	} else {
		delete(index.Newest, c.Zone())
	}
}

func (index *StaticIndex) addReplacement(c *NodeClaim) {
	put(&index.Replacements, c.Replaces, cmp.Or(index.Replacements[c.Replaces], c.ID))
}

// RebuildIndex derives a static pool's index from all of its claims, and writes it if that changes it.
func (tx *Txn) RebuildIndex(pool string, claims []*NodeClaim) {
	claims = slices.DeleteFunc(slices.Clone(claims), func(c *NodeClaim) bool { return !c.Active() })
	active := map[string]bool{}
	for _, c := range claims {
		active[c.ID] = true
	}
	var index StaticIndex
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int { return x.Launched.Compare(y.Launched) })
	for _, c := range claims {
		add(&index.Zones, c.Zone(), 1)
		index.addNewest(c)
		if active[c.Replaces] {
			index.addReplacement(c)
		}
	}
	slices.SortStableFunc(claims, func(x, y *NodeClaim) int { return x.DriftedSince().Compare(y.DriftedSince()) })
	for _, c := range claims {
		if c.Drifted() && len(index.Drifted) < MaxIndexedDrifted {
			index.Drifted = append(index.Drifted, c.ID)
		}
	}
	if u := tx.UsageOf(pool); !SameJSON(u.Static, index) {
		u.Static = index
		tx.Put(u)
	}
}
