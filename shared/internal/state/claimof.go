package state

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// claimOf describes a machine from the response. What that leaves out is taken from the call.
func (l *Launch) claimOf(m compute.LaunchedInstance, now time.Time) *NodeClaim {
	candidate, offering := l.offeringOf(m.Override)
	c := &NodeClaim{
		ID: m.ID, Phase: api.ClaimBooting, ClaimTemplate: l.ClaimTemplate, Template: offering.Template, Subnet: offering.Subnet,
		Size: Size(candidate.Capacity, offering.Price), Allocatable: candidate.Allocatable, Extended: candidate.Extended,
		Extras: offering.Extras, Launched: now, NextDescribeAt: now.Add(firstDescribe),
	}
	c.Labels = maps.Clone(l.ClaimTemplate.Labels)
	maps.Copy(c.Labels, candidate.Labels)
	c.Labels[requirement.Zone], c.Labels[requirement.ZoneID] = offering.Zone, offering.ZoneID
	for key, value := range map[string]string{
		requirement.InstanceType: m.InstanceType, requirement.Zone: m.Zone,
		api.LabelImageID: m.Image, requirement.ReservationID: offering.Reservation,
	} {
		if value != "" {
			c.Labels[key] = value
		}
	}
	if m.Spot {
		c.Labels[requirement.CapacityType] = string(compute.Spot)
	} else if l.CapacityType() == compute.Spot {
		c.Labels[requirement.CapacityType] = string(compute.OnDemand)
	}
	return c
}

// offeringOf finds the offering that EC2's override names.
func (l *Launch) offeringOf(o compute.Override) (Candidate, Offering) {
	i := slices.IndexFunc(l.Candidates, func(c Candidate) bool { return c.Name == o.InstanceType })
	candidate := l.Candidates[max(i, 0)]
	j := slices.IndexFunc(candidate.Offerings, func(offering Offering) bool { return offering.Subnet == o.Subnet || offering.Zone == o.Zone })
	return candidate, candidate.Offerings[max(j, 0)]
}
