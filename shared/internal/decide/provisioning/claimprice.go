package provisioning

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// PriceOf returns a machine's effective price today, while no commitment covers it. That of a type
// which the catalog no longer prices is as it was at launch.
func (p *Planner) PriceOf(tx *state.Txn, c *state.NodeClaim) price.Effective {
	list, extras := c.ListPrice(), c.Extras
	s, t := p.typeIn(tx, c.Pool, c.Labels[requirement.InstanceType])
	if t == nil {
		return price.Effective(int64(list) + extras.Total())
	}
	subnet := api.Subnet{Zone: c.Zone()}
	if i := slices.IndexFunc(s.class.Status.Subnets, func(n api.Subnet) bool { return n.ID == c.Subnet }); i >= 0 {
		subnet = s.class.Status.Subnets[i]
	}
	if !c.Reserved() {
		if today, known := listPrice(t, &placement{capacity: c.CapacityType(), subnet: subnet}); known {
			list = today
		}
	}
	extras = s.extrasIn(t, subnet)
	if c.Extras.Disks > 0 { // these were priced at launch, and stay with the machine when its class is edited
		extras.Disks, extras.PublicAddress, extras.License = c.Extras.Disks, c.Extras.PublicAddress, c.Extras.License
	}
	return price.Effective(int64(list) + extras.Total())
}

// typeIn returns a type as a pool would launch it, or nil if the type, the pool or its class is gone.
func (p *Planner) typeIn(tx *state.Txn, poolName, instanceType string) (*search, *instancetype.Type) {
	pool := tx.Pool(poolName)
	i, found := p.catalog.Index(instanceType)
	if pool == nil || !found || tx.Class(pool.ClassName()) == nil {
		return nil, nil
	}
	s := p.search(tx, pool, Demand{})
	return s, &p.typesOf(s.class)[i]
}
