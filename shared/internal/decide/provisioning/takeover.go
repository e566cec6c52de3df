package provisioning

import (
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Complete gives the claim of a machine that was launched by others the price, and the labels, that a launch of ours would have.
// It keeps those labels that the claim has. A type that the catalog does not price counts as free.
func (a *Appraiser) Complete(c *state.NodeClaim) {
	t, place := a.locate(c.Pool, c.Labels[requirement.InstanceType], c.CapacityType(), c.Zone())
	if t == nil {
		return
	}
	for _, subnet := range t.class.Status.Subnets {
		if subnet.ID == c.Subnet {
			place.subnet = subnet
		}
	}
	list, _, _ := t.instancePrice(place)
	c.Size[resources.HourlyPrice], c.Extras = int64(list), t.extrasIn(place.subnet)
	for _, labels := range []requirement.Labels{t.Labels, place.labels} {
		for key, value := range labels {
			if _, set := c.Labels[key]; !set {
				c.Labels[key] = value
			}
		}
	}
}
