package state

import (
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

// ApplyQuota creates or updates a quota, unless a later message has been there first. EnforceQuota does the rest.
func (tx *Txn) ApplyQuota(m *api.Quota, a ApplyOptions) {
	q := tx.QuotaRecord(m.Metadata.Name)
	if q.newerThan(a.Sent) {
		return
	}
	if q.UID == "" {
		*q = Quota{ObjectMeta: q.recreate(m.Metadata, a.UID, tx)}
	}
	edited := q.Generation == 0 || !SameJSON(q.Spec, m.Spec)
	if q.apply(m.Metadata, a, edited) {
		tx.RecordEvent(api.QuotaApplied, q)
	}
	tx.Put(q)
	if edited {
		q.Spec = m.Spec
		q.voidAllowances()
		tx.listings()
		put(&tx.directory.Quotas, q.Name, q.Spec.PoolSelector)
		tx.Put(tx.directory)
	}
}

// DeleteQuota leaves a tombstone at once. Each pool forgets the quota at its next launch.
func (tx *Txn) DeleteQuota(name string, sent Sent) {
	q := tx.QuotaRecord(name)
	if sent.Compare(q.Sent) < 0 {
		return
	}
	q.Deleted, q.Sent = tx.Now, sent
	if last := *q; last.UID != "" {
		tx.RecordEvent(api.QuotaDeleted, &last)
		tx.listings()
		delete(tx.directory.Quotas, name)
		tx.Put(tx.directory)
	}
	*q = Quota{ObjectMeta: q.tombstone(tx)}
	tx.Put(q)
}

// voidAllowances counts on from the record's version, so that a quota which is deleted and applied again repeats no epoch.
func (q *Quota) voidAllowances() { q.Epoch = max(q.Epoch, q.Version) + 1 }

// quotaLabels returns what a quota's selector is compared with: a pool's own labels, over those that it gives its machines.
func quotaLabels(own map[string]string, spec *api.NodePoolSpec) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, spec.Template.Metadata.Labels)
	maps.Copy(labels, own)
	return labels
}

func (p *Pool) quotaLabels() map[string]string { return quotaLabels(p.Labels, &p.Spec) }

func selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// updateQuotas puts a new or relabelled pool under its quotas in the same transaction, so it never launches outside them.
func (tx *Txn) updateQuotas(p *Pool) {
	tx.listings()
	tx.Check(tx.directory) // a quota that is applied meanwhile must see the pool as it is now
	labels := p.quotaLabels()
	for _, q := range tx.QuotasOver(p.Name) {
		if !selects(q.Spec.PoolSelector, labels) {
			tx.leaveQuota(q, p.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tx.directory.Quotas)) {
		if !selects(tx.directory.Quotas[name], labels) {
			continue
		}
		switch q := tx.Quota(name); {
		case q == nil:
			tx.Check(tx.QuotaRecord(name)) // the transaction that lists it may be only partly visible
		case !tx.isEnrolled(q, p.Name):
			tx.join(q, p.Name)
		}
	}
}

// join enrolls a pool that the quota's selector has come to select.
func (tx *Txn) join(q *Quota, pool string) {
	if !tx.UsageOf(pool).Idle() {
		q.voidAllowances() // they were granted without its machines
	}
	if q.IsEnforced() && q.selectsNothing() {
		tx.RecordEvent(api.QuotaReady, q)
	}
	tx.enroll(q, pool)
}

// EnforceQuota brings a quota's members in line with its selector, and tells each of them its epoch. It changes up to
// a number of pools, and reports whether that was all. The transaction must have begun with Scope.All.
func (tx *Txn) EnforceQuota(q *Quota, most int) (done bool) {
	for _, name := range slices.Sorted(maps.Keys(tx.listings())) {
		if tx.Pool(name) == nil {
			tx.Check(tx.PoolRecord(name)) // the transaction that lists it may be only partly visible
		}
	}
	joining, leaving := tx.quotaChanges(q)
	if q.IsEnforced() && len(joining) > 0 { // an older worker missed them, and granted allowances without their machines
		q.voidAllowances()
		joining, leaving = tx.quotaChanges(q)
	}
	for _, pool := range leaving[:min(most, len(leaving))] {
		tx.leaveQuota(q, pool)
	}
	for _, pool := range joining[:min(max(most-len(leaving), 0), len(joining))] {
		tx.enroll(q, pool)
	}
	done = len(joining)+len(leaving) <= most
	if done && !q.IsEnforced() {
		q.Enforced = q.Epoch
		tx.Put(q)
		if !q.selectsNothing() {
			tx.RecordEvent(api.QuotaReady, q)
		}
	}
	return done
}

// QuotaNeedsReconcile reports whether a quota has pools to enroll or drop, or its spend to follow.
func (s *Snapshot) QuotaNeedsReconcile(q *Quota) bool {
	joining, leaving := s.quotaChanges(q)
	return len(joining)+len(leaving) > 0 || !q.IsEnforced() || q.Spec.MonthlySpend != nil
}

func (s *Snapshot) quotaChanges(q *Quota) (joining, leaving []string) {
	for _, p := range s.AllPools() {
		if selects(q.Spec.PoolSelector, p.quotaLabels()) && !s.isEnrolled(q, p.Name) {
			joining = append(joining, p.Name)
		}
	}
	for _, u := range s.UsagesUnder(q) {
		if p := s.Pool(u.Pool); p == nil || !selects(q.Spec.PoolSelector, p.quotaLabels()) {
			leaving = append(leaving, u.Pool)
		}
	}
	return joining, leaving
}

func (s *Snapshot) isEnrolled(q *Quota, pool string) bool {
	return q.covers(pool) && s.UsageOf(pool).Allowances[q.Name].Epoch == q.Epoch
}

// enroll writes the pool's usage, so a launch that was planned without the quota as it now is fails its version check.
func (tx *Txn) enroll(q *Quota, pool string) {
	tx.setAllowance(q, tx.UsageOf(pool), Allowance{Epoch: q.Epoch})
}

func (tx *Txn) leaveQuota(q *Quota, pool string) {
	delete(q.Members, pool)
	q.Holders = slices.DeleteFunc(q.Holders, func(holder string) bool { return holder == pool })
	tx.Put(q)
	// The pool may have been read before it was made or relabelled, and so before it joined.
	tx.Check(tx.PoolRecord(pool))
	if u := tx.UsageOf(pool); u.Allowances[q.Name] != (Allowance{}) {
		delete(u.Allowances, q.Name)
		tx.Put(u)
	}
}
