package resolve

import (
	"context"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

func (p *resolution) subnets(ctx context.Context) (result, error) {
	var q query
	for _, term := range p.spec.SubnetSelectorTerms {
		if term.ID != "" {
			q.ids = append(q.ids, term.ID)
		} else {
			q.others = append(q.others, compute.Selector{Tags: term.Tags})
		}
	}
	found, err := union(ctx, q, p.Cloud.Subnets, func(s compute.Subnet) string { return s.ID })
	if err != nil {
		return result{}, err
	}
	slices.SortStableFunc(found, func(a, b compute.Subnet) int { return b.FreeAddresses - a.FreeAddresses })
	p.status.Subnets = nil
	for _, subnet := range found {
		p.status.Subnets = append(p.status.Subnets, subnet.Subnet)
	}
	if len(found) == 0 {
		return failed("SubnetsNotFound", "no subnet in %s has %s; tag a subnet, or change spec.subnetSelectorTerms", p.Deployment.Region, q), nil
	}
	return ready(""), nil
}

func (p *resolution) securityGroups(ctx context.Context) (result, error) {
	if p.spec.LaunchTemplate != "" {
		p.status.SecurityGroups = nil
		return ready("the launch template's groups are used"), nil
	}
	var q query
	for _, term := range p.spec.SecurityGroupSelectorTerms {
		switch {
		case term.ID != "":
			q.ids = append(q.ids, term.ID)
		case term.Name != "":
			q.names = append(q.names, term.Name)
		default:
			q.others = append(q.others, compute.Selector{Tags: term.Tags})
		}
	}
	found, err := union(ctx, q, p.Cloud.SecurityGroups, func(g api.SecurityGroup) string { return g.ID })
	if err != nil {
		return result{}, err
	}
	p.status.SecurityGroups = found
	if len(found) == 0 {
		return failed("SecurityGroupsNotFound", "no security group in %s has %s; tag a group, or change spec.securityGroupSelectorTerms",
			p.Deployment.Region, q), nil
	}
	return ready(""), nil
}
