package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// MachinePrice is what a running machine costs today.
type MachinePrice struct {
	// Instance is its list price as overlays adjust it.
	Instance int64
	Extras   price.Extras[int64]
	Use      commitment.Use
}

// Price is the machine's effective price while no commitment covers it.
func (m MachinePrice) Price() price.Effective { return price.Effective(m.Instance + m.Extras.Total()) }

// Appraiser prices running machines. It keeps what it works out about each pool, so it is for one decision.
type Appraiser struct {
	planner *Planner
	tx      *state.Txn
	pools   map[string]*search
}

// Appraiser returns one for a transaction.
func (p *Planner) Appraiser(tx *state.Txn) *Appraiser {
	return &Appraiser{planner: p, tx: tx, pools: map[string]*search{}}
}

// PriceOf looks a machine's price up. That of a type which the catalog no longer prices is as it was at launch.
func (a *Appraiser) PriceOf(c *state.NodeClaim) MachinePrice {
	today := MachinePrice{Instance: int64(c.ListPrice()), Extras: c.Extras}
	t, place := a.locate(c.Pool, c.Labels[requirement.InstanceType], c.CapacityType(), c.Zone())
	if t == nil {
		return today
	}
	if i := slices.IndexFunc(t.class.Status.Subnets, func(n api.Subnet) bool { return n.ID == c.Subnet }); i >= 0 {
		place.subnet = t.class.Status.Subnets[i]
	}
	if list, adjusted, known := t.instancePrice(place); known {
		today.Instance, today.Use = adjusted, t.useIn(place, list)
	}
	today.Extras = t.extrasIn(place.subnet)
	if then := c.Extras; then.Disks > 0 { // these were priced at launch, and stay with the machine when its class is edited
		today.Extras.Disks, today.Extras.PublicAddress, today.Extras.License = then.Disks, then.PublicAddress, then.License
	}
	return today
}

// locate returns how a pool would price a type, and a place in a zone. It returns nil if the type, the pool or its class is gone.
func (a *Appraiser) locate(poolName, instanceType string, capacity compute.CapacityType, zone string) (*typePricer, *placement) {
	pool := a.tx.Pool(poolName)
	i, found := a.planner.catalog.Index(instanceType)
	if pool == nil || !found || a.tx.Class(pool.ClassName()) == nil {
		return nil, nil
	}
	s := a.pools[poolName]
	if s == nil {
		s = a.planner.search(a.tx, pool, Demand{})
		a.pools[poolName] = s
	}
	place := &placement{capacity: capacity, subnet: api.Subnet{Zone: zone}}
	if j := slices.IndexFunc(s.class.Status.Subnets, func(n api.Subnet) bool { return n.Zone == zone }); j >= 0 {
		place.subnet = s.class.Status.Subnets[j]
	}
	place.labels = s.placementLabels(place)
	return new(s.prices().of(&s.classTypes()[i])), place
}

// Coverage applies the commitments to the active on-demand machines of all pools, and to their launches in flight.
// It is nil, and reads no pool, if there are no commitments.
func (a *Appraiser) Coverage() *commitment.Coverage {
	coverage := commitment.New(a.tx.Pricing().Spec.Commitments)
	if coverage == nil {
		return nil
	}
	pools := a.tx.ListedPools()
	_ = a.tx.Prefetch(state.Scope{Pools: pools}) // an error fails the commit
	for _, pool := range pools {
		for _, machines := range a.tx.UsageOf(pool).OnDemandUses() {
			coverage.Add(a.useOf(pool, machines.InstanceType, machines.Zone), machines.Count)
		}
	}
	return coverage
}

// useOf returns what one of a pool's on-demand machines takes from commitments.
func (a *Appraiser) useOf(pool, instanceType, zone string) commitment.Use {
	t, place := a.locate(pool, instanceType, compute.OnDemand, zone)
	if t == nil {
		return commitment.Use{}
	}
	list, _, _ := t.instancePrice(place)
	return t.useIn(place, list)
}
