package state

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Allowance is a part of a quota that is held in escrow for one pool.
//
// A launch is planned from what all of the quota's pools use. Checking all their versions would make every launch
// conflict with every other. Instead, the sum over the pools of the larger of use and ceiling never passes the limit.
// A launch that stays under its pool's ceiling does not raise that sum, and writes only its own usage. Any other
// writes the quota too, and takes back the ceilings that are in its way. So room is never stranded in an idle pool.
type Allowance struct {
	Epoch int64 `json:"epoch"`
	// Ceiling is zero in the resources that the quota does not limit.
	Ceiling resources.Vector `json:"ceiling,omitzero"`
}

// maxHolders bounds the usage items that one launch may have to take allowances back from.
const maxHolders = 16

// chargeQuotas holds a launch, which the pool's usage already counts, to each of the pool's quotas. Added is its worst case.
func (tx *Txn) chargeQuotas(u *Usage, added resources.Vector) {
	for _, name := range slices.Sorted(maps.Keys(u.Allowances)) {
		switch q := tx.QuotaRecord(name); {
		case !q.covers(u.Pool):
			delete(u.Allowances, name)
			tx.Check(q) // it may have been read before the pool joined it
		case q.exceeds(u.Committed(), q.ceilingOf(u), added) || u.Allowances[name].Epoch != q.Epoch:
			tx.raiseCeiling(q, u, added)
		}
	}
}

// exceeds reports whether an amount passes a bound in a resource that the quota limits and that a launch adds to.
func (q *Quota) exceeds(amount, bound, added resources.Vector) bool {
	for n, limit := range resources.Limits(q.Spec.Limits) {
		if limit != resources.Unlimited && added[n] > 0 && amount[n] > bound[n] {
			return true
		}
	}
	return false
}

func (q *Quota) ceilingOf(u *Usage) resources.Vector {
	if a := u.Allowances[q.Name]; a.Epoch == q.Epoch {
		return a.Ceiling
	}
	return resources.Vector{}
}

func (tx *Txn) raiseCeiling(q *Quota, u *Usage, added resources.Vector) {
	for _, member := range tx.UsagesUnder(q) {
		if member.Version < q.Members[member.Pool] {
			tx.Check(member) // it was read before the quota, and has been granted more since
		}
	}
	limits := resources.Limits(q.Spec.Limits)
	tx.enroll(q, u.Pool)
	// Until the quota is enforced, a holder that read it before the edit may still launch under its void ceiling.
	for len(q.Holders) > 0 && (!q.IsEnforced() || len(q.Holders) >= maxHolders || q.exceeds(tx.heldUnder(q), limits, added)) {
		tx.enroll(q, q.Holders[0])
	}
	if !q.IsEnforced() {
		return // a pool that has yet to join is not counted
	}
	free, ceiling := limits.Minus(tx.heldUnder(q)), u.Committed()
	for n := range ceiling {
		if limits[n] == resources.Unlimited || free[n] < 0 {
			ceiling[n] = 0
		} else {
			ceiling[n] += free[n] / int64(min(len(q.Members), maxHolders))
		}
	}
	tx.setAllowance(q, u, Allowance{Epoch: q.Epoch, Ceiling: ceiling})
}

// heldUnder is what a quota's pools use or may come to use without writing the quota.
func (s *Snapshot) heldUnder(q *Quota) (held resources.Vector) {
	for _, u := range s.UsagesUnder(q) {
		held = held.Plus(u.Committed().Max(q.ceilingOf(u)))
	}
	return held
}

func (tx *Txn) setAllowance(q *Quota, u *Usage, a Allowance) {
	put(&u.Allowances, q.Name, a)
	put(&q.Members, u.Pool, u.Version+1)
	q.Holders = slices.DeleteFunc(q.Holders, func(holder string) bool { return holder == u.Pool })
	if a.Ceiling != (resources.Vector{}) {
		q.Holders = append(q.Holders, u.Pool)
	}
	tx.Put(u)
	tx.Put(q)
}
