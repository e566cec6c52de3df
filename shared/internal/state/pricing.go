package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Pricing is the stored Pricing.
type Pricing = Setting[api.PricingSpec]

// Pricing returns the deployment's. If it has none, the record does not exist and its spec is empty.
func (s *Snapshot) Pricing() *Pricing { return read(s, s.wantPricing()) }

func (s *Snapshot) wantPricing() *Pricing {
	if s.pricing == nil {
		s.pricing = &Pricing{ObjectMeta: ObjectMeta{Identity: Identity{Name: api.PricingName}}}
		s.want(s.pricing, api.PricingName)
	}
	return s.pricing
}

func (tx *Txn) deletePricing(_ string, sent Sent) {
	tx.Pricing().deleteFrom(tx, sent, api.PricingDeleted)
}

// PricingReadiness says whether launches know how much of each commitment is used. It reads all configuration.
func (s *Snapshot) PricingReadiness() api.Condition {
	if len(s.PoolsToCount()) > 0 {
		return api.Condition{Type: api.Ready, Status: api.Unknown, Reason: "AwaitingReconciliation", Message: "the machines that use its commitments are being counted"}
	}
	return condition.True(api.Ready)
}

// OnDemandIndex counts a pool's active on-demand machines, so that a launch can tell how much of
// each commitment is used without reading a claim.
type OnDemandIndex struct {
	// Machines is by instance type and zone, as in "m6i.large/us-east-1a".
	Machines map[string]int `json:"machines,omitempty"`
	// Seen counts the active machines of any capacity type that were taken into account. It is short
	// of the pool's count by those that an earlier release launched, until RebuildOnDemandIndex.
	Seen int `json:"seen,omitempty"`
}

// OnDemandUse is some on-demand machines of one type in one zone.
type OnDemandUse struct {
	InstanceType, Zone string
	Count              int
}

func onDemandKey(instanceType, zone string) string { return instanceType + "/" + zone }

// count adds a claim as it is now or, with sign -1, takes it out.
func (x *OnDemandIndex) count(c *NodeClaim, sign int) {
	if !c.Active() {
		return
	}
	x.Seen += sign
	if c.CapacityType() == compute.OnDemand {
		add(&x.Machines, onDemandKey(c.Labels[requirement.InstanceType], c.Zone()), sign)
	}
}

// likelyOnDemand returns the index key of the offering that EC2 will try first, or "" unless the launch is on-demand.
func (l *Launch) likelyOnDemand() string {
	if l.CapacityType() != compute.OnDemand {
		return ""
	}
	return onDemandKey(l.Candidates[0].Name, l.Candidates[0].Offerings[0].Zone)
}

// OnDemandUses lists the pool's active on-demand machines, and those that its launches in flight are likely to add.
func (u *Usage) OnDemandUses() (uses []OnDemandUse) {
	counts := maps.Clone(u.OnDemand.Machines)
	for _, l := range u.InFlight {
		add(&counts, l.OnDemand, l.Count)
	}
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		instanceType, zone, _ := strings.Cut(key, "/")
		uses = append(uses, OnDemandUse{instanceType, zone, counts[key]})
	}
	return uses
}

// RebuildOnDemandIndex counts all of a pool's claims, which must have been read after its usage.
func (tx *Txn) RebuildOnDemandIndex(pool string, claims []*NodeClaim) {
	u := tx.UsageOf(pool)
	u.OnDemand = OnDemandIndex{}
	for _, c := range claims {
		u.OnDemand.count(c, 1)
	}
	tx.Put(u)
}

// PoolsToCount names the pools whose machines must be counted before commitments can be applied to them.
func (s *Snapshot) PoolsToCount() []string {
	if len(s.Pricing().Spec.Commitments) == 0 {
		return nil
	}
	return slices.DeleteFunc(s.PoolNames(), func(pool string) bool {
		u := s.UsageOf(pool)
		return u.OnDemand.Seen == u.Active
	})
}

// ListedPools names all pools, from the directory.
func (s *Snapshot) ListedPools() []string { return slices.Sorted(maps.Keys(s.listings())) }

// WeightOf returns a pool's weight, from the directory.
func (s *Snapshot) WeightOf(pool string) int { return s.listings()[pool].Weight }
