package resolve

import (
	"context"
	"slices"
	"strings"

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
	// A launch takes the emptiest subnet of each zone, and its security groups are of one VPC.
	first := slices.MinFunc(found, func(a, b compute.Subnet) int { return strings.Compare(a.ID, b.ID) })
	var elsewhere []string
	for _, subnet := range found {
		if subnet.VPC != first.VPC {
			elsewhere = append(elsewhere, subnet.ID+" is in "+subnet.VPC)
		}
	}
	if len(elsewhere) > 0 {
		slices.Sort(elsewhere)
		return failed("SubnetsInSeveralVPCs", "the subnets must share a VPC, but %s is in %s, and %s; narrow spec.subnetSelectorTerms",
			first.ID, first.VPC, brief(elsewhere, ", ")), nil
	}
	p.vpc = first.VPC
	return ready(""), nil
}

const groupsInAnotherVPC = "SecurityGroupsInAnotherVPC"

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
	found, err := union(ctx, q, p.Cloud.SecurityGroups, func(g compute.SecurityGroup) string { return g.ID })
	if err != nil {
		return result{}, err
	}
	p.status.SecurityGroups = nil
	var elsewhere []string
	for _, group := range found {
		p.status.SecurityGroups = append(p.status.SecurityGroups, group.SecurityGroup)
		if p.vpc != "" && group.VPC != p.vpc {
			elsewhere = append(elsewhere, group.ID+" is in "+group.VPC)
		}
	}
	if len(elsewhere) > 0 {
		return failed(groupsInAnotherVPC, "the subnets are in %s, but %s; narrow spec.securityGroupSelectorTerms, or change the subnets",
			p.vpc, brief(elsewhere, ", ")), nil
	}
	if last, ok := p.current(api.SecurityGroupsReady); ok && p.vpc == "" && last.reason == groupsInAnotherVPC {
		return last, nil // the subnets could not be read, so nothing has shown otherwise
	}
	if len(found) == 0 {
		return failed("SecurityGroupsNotFound", "no security group in %s has %s; tag a group, or change spec.securityGroupSelectorTerms",
			p.Deployment.Region, q), nil
	}
	return ready(""), nil
}
