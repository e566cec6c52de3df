package state

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// handedBackFor outlasts a comparison of EC2 with the table, and the time for which EC2 may show old tags.
const handedBackFor = time.Hour

// Mirror says how much of a machine the cluster has been shown.
type Mirror struct {
	// UID is that of its NodeClaim, once that has a status and the machine has Karpenter's tags.
	UID string `json:"uid,omitempty"`
	// Node is the UID of its Node, once the NodeClaim owns that.
	Node string `json:"node,omitempty"`
}

// SetMirror records how much of a machine the cluster has been shown.
func (tx *Txn) SetMirror(c *NodeClaim, m Mirror) {
	if c.Mirror != m {
		c.Mirror = m
		tx.Put(c)
	}
}

// TakeOver gives a machine that Karpenter launched its claim. Limits, quotas and cost count it from now on, even where it passes a limit.
func (tx *Txn) TakeOver(c *NodeClaim, index *InstanceIndex) {
	c.TakenOver = tx.Now
	tx.countClaim(c, 1)
	tx.addRefs(c, 1)
	u := tx.UsageOf(c.Pool)
	tx.chargeQuotas(u, c.Size)
	tx.startBilling(c, tx.Now, tx.ClassRecord(c.Class()).Spec.Tags)
	*index = InstanceIndex{Versioned: index.Versioned, ID: c.ID, Pool: c.Pool}
	tx.Put(index)
	tx.DependOn(tx.PoolRecord(c.Pool))
	tx.RecordEvent(api.NodeClaimTakenOver, c)
}

// LetGo drops the claim of a machine that goes on running, and keeps its instance profile if the name has our prefix.
func (tx *Txn) LetGo(m ClaimLookup, prefix string) {
	c, takeover := m.Claim, tx.Takeover()
	tx.stopBilling(c)
	tx.countClaim(c, -1)
	tx.addRefs(c, -1)
	tx.Delete(c)
	*m.Index = InstanceIndex{Versioned: m.Index.Versioned, ID: c.ID, HandedBack: true, Until: tx.Now.Add(handedBackFor)}
	tx.Put(m.Index)
	if users := takeover.LentProfiles[c.Profile]; strings.HasPrefix(c.Profile, prefix) && !slices.Contains(users, c.ID) {
		put(&takeover.LentProfiles, c.Profile, append(users, c.ID))
		tx.Put(takeover)
	}
	tx.RecordEvent(api.NodeClaimHandedBack, c)
}

// ReclaimProfiles forgets the machines that were handed back and have ended.
func (tx *Txn) ReclaimProfiles(ended map[string]bool) {
	t := tx.Takeover()
	for profile, users := range t.LentProfiles {
		if left := slices.DeleteFunc(users, func(id string) bool { return ended[id] }); len(left) < len(users) {
			t.LentProfiles[profile] = left
			tx.Put(t)
		}
	}
	maps.DeleteFunc(t.LentProfiles, func(_ string, users []string) bool { return len(users) == 0 })
}
