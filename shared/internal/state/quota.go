package state

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
)

// Quota is a stored Quota. What its pools use is in their Usage, and escrow.go says how launches are held to it.
type Quota struct {
	ObjectMeta
	Spec api.QuotaSpec `json:"spec,omitzero"`
	// Members holds the quota's pools, each with the version of its Usage that was last written along with the quota.
	Members map[string]int64 `json:"members,omitempty"`
	// Epoch rises with each change that voids the allowances. Enforced catches up once every member's Usage has been told.
	Epoch    int64 `json:"epoch,omitempty"`
	Enforced int64 `json:"enforced,omitempty"`
	// Holders lists the members that have an allowance, the longest held first.
	Holders []string `json:"holders,omitempty"`
	// Head is the oldest request that waits for the quota.
	Head        Position    `json:"head,omitzero"`
	PodsWaiting PodsWaiting `json:"podsWaiting,omitzero"`
	Spend       Spend       `json:"spend,omitzero"`
}

// Quota returns a quota that exists, or nil.
func (s *Snapshot) Quota(name string) *Quota {
	if q := s.QuotaRecord(name); q.UID != "" {
		return q
	}
	return nil
}

// QuotaRecord is ClassRecord for quotas.
func (s *Snapshot) QuotaRecord(name string) *Quota { return read(s, s.wantQuota(name)) }

// AllQuotas returns the quotas that exist, by name. It reads all configuration.
func (s *Snapshot) AllQuotas() []*Quota {
	s.readAll()
	return existing(s.quotas, s.Quota)
}

func (s *Snapshot) wantQuota(name string) *Quota {
	if s.quotas[name] == nil {
		s.quotas[name] = &Quota{ObjectMeta: ObjectMeta{Identity: Identity{Name: name}}}
		s.want(s.quotas[name], name)
	}
	return s.quotas[name]
}

// QuotasOver returns the quotas that a pool is under, by name. For a pool under none, it reads nothing but its usage.
func (s *Snapshot) QuotasOver(pool string) (quotas []*Quota) {
	for _, name := range slices.Sorted(maps.Keys(s.UsageOf(pool).Allowances)) {
		quotas = append(quotas, s.wantQuota(name))
	}
	s.readWanted()
	return slices.DeleteFunc(quotas, func(q *Quota) bool { return !q.covers(pool) })
}

// UsagesUnder returns the usage of each of a quota's pools, by name.
func (s *Snapshot) UsagesUnder(q *Quota) (usages []*Usage) {
	for _, pool := range slices.Sorted(maps.Keys(q.Members)) {
		usages = append(usages, s.wantUsage(pool))
	}
	s.readWanted()
	return usages
}

func (q *Quota) covers(pool string) bool {
	_, member := q.Members[pool]
	return member
}

// IsEnforced reports whether every launch in the quota's pools is held to it as it now is.
func (q *Quota) IsEnforced() bool { return q.Enforced == q.Epoch }

// quotaQueuePrefix sets a quota's pending queue apart from those of pools, whose names have no slash.
const quotaQueuePrefix = "quota/"

// Queue names the pending queue of those that wait for the quota, wherever a pool's name would name a pool's.
func (q *Quota) Queue() string { return quotaQueuePrefix + q.Name }

// QuotaOfQueue returns the name of the quota that a pending queue is for, if it is for one.
func QuotaOfQueue(queue string) (name string, ok bool) {
	return strings.CutPrefix(queue, quotaQueuePrefix)
}

// QuotaReadiness says whether a quota is in force.
func (s *Snapshot) QuotaReadiness(q *Quota) api.Condition {
	ready := condition.True(api.Ready)
	switch {
	case !q.IsEnforced():
		ready.Status, ready.Reason, ready.Message = api.Unknown, "AwaitingReconciliation", "the quota is being applied to its pools"
	case q.selectsNothing():
		return condition.False(api.Ready, NoPoolSelected, fmt.Sprintf(
			"no pool has the labels %s, so it limits nothing: label the pools, or change spec.poolSelector", describeSelector(q.Spec.PoolSelector)))
	}
	return ready
}

// NoPoolSelected is why a quota whose selector matches no pool is not ready.
const NoPoolSelected = "NoPoolSelected"

// selectsNothing is false without a selector, since no machine can then be launched outside the quota.
func (q *Quota) selectsNothing() bool { return len(q.Members) == 0 && len(q.Spec.PoolSelector) > 0 }

func describeSelector(selector map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		pairs = append(pairs, key+"="+selector[key])
	}
	return strings.Join(pairs, ",")
}
