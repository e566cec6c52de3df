package state

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// AdoptableStandbys returns the standby machines that a pool may hand out now, oldest first: those that are ready, within
// their age, and known not to have drifted. For a pool with none, it reads nothing but its usage.
func (tx *Txn) AdoptableStandbys(p *Pool) []*NodeClaim {
	u := tx.UsageOf(p.Name)
	if len(u.Standby.Machines) == 0 || p.Spec.Standby == nil || p.Deleting() || u.Frozen(tx.Now) || !tx.Serves(p) ||
		tx.ClassReadiness(p.ClassName()).Status != api.True {
		return nil
	}
	claims := tx.readStandbys(p.Name, func(e StandbyEntry) bool {
		return e.Ready && !e.Ending && e.whyOutdated(p.Spec.Standby, tx.Now) == ""
	})
	current := tx.ConfigVersionOf(p)
	return slices.DeleteFunc(claims, func(c *NodeClaim) bool {
		// After an edit, a machine that is not marked as drifted may only not have been compared yet.
		compared := p.Checked == current || c.Config.sameSpec(current)
		return !compared || !c.Active() || c.Drifted() || !c.Impaired.IsZero() || tx.InShiftedZone(c)
	})
}

// Adopter is a standby machine's new owner.
type Adopter struct {
	Kind OwnerKind
	// Request is set for OwnedByRequest.
	Request *Request
	// Workloads counts the replicas that are planned onto the machine, if the owner packs.
	Workloads map[string]int
}

// Adopt gives one of AdoptableStandbys to its new owner. The commit fails if the machine, its pool or its
// class has changed, so no two owners get it, and none gets it after an edit. The commit requeues the refill.
func (tx *Txn) Adopt(c *NodeClaim, by Adopter) {
	tx.RecordEvent(api.NodeClaimAdopted, c)
	tx.DependOn(tx.Pool(c.Pool))
	index := &tx.UsageOf(c.Pool).Standby
	index.Hits++
	c.Adopted, c.Workloads = tx.Now, by.Workloads
	delete(c.Labels, api.LabelStandby)
	if by.Request == nil {
		tx.countClaim(c, -1)
		c.Owner = by.Kind
		tx.countClaim(c, 1)
		tx.Put(c)
		return
	}
	c.RequestTags = slices.Sorted(maps.Keys(by.Request.Spec.Tags))
	if len(c.RequestTags) > 0 {
		setMember(&index.Untagged, c.ID, true)
	}
	tx.Transfer(c, by.Request)
}

// noteLaunched labels a new standby machine. Any other is a miss, if its pool keeps standbys.
func (tx *Txn) noteLaunched(c *NodeClaim) {
	if c.Owner == OwnedByStandby {
		c.Labels[api.LabelStandby] = "true"
	} else if p := tx.Pool(c.Pool); p != nil && tx.StandbyWanted(p) > 0 {
		tx.UsageOf(c.Pool).Standby.Misses++
	}
}

// resetHitRate starts the count again, so that it tells of the standby as it is now.
func (tx *Txn) resetHitRate(pool string) {
	if u := tx.UsageOf(pool); u.Standby.Hits+u.Standby.Misses > 0 {
		u.Standby.Hits, u.Standby.Misses = 0, 0
		tx.Put(u)
	}
}

// TagsOfRequest returns the tags that a machine has from its request.
func (c *NodeClaim) TagsOfRequest() tags.Set {
	set := maps.Clone(c.Billing.Tags)
	maps.DeleteFunc(set, func(key, _ string) bool { return !slices.Contains(c.RequestTags, key) })
	return set
}

// MarkTagged records that adopted machines have their requests' tags in EC2, or are gone.
func (tx *Txn) MarkTagged(pool string, ids []string) {
	u := tx.UsageOf(pool)
	for _, id := range ids {
		if setMember(&u.Standby.Untagged, id, false) {
			tx.Put(u)
		}
	}
}
