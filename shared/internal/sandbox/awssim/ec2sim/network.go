package ec2sim

import (
	"cmp"
	"fmt"
	"net/netip"
)

// DefaultVPC holds the subnets and groups that name no other.
const DefaultVPC = "vpc-0de3000000000de30"

// subnetAddresses is a /16 less the five that AWS keeps.
const subnetAddresses = 1<<16 - 5

// Subnet is a /16 with all of its addresses free; see SetFreeAddresses.
type Subnet struct {
	ID   string `xml:"subnetId"`
	Zone string `xml:"availabilityZone"`
	VPC  string `xml:"vpcId"`
	Tags Tags   `xml:"tagSet"`
	// MapPublicIPOnLaunch makes it a public subnet.
	MapPublicIPOnLaunch bool
}

type subnet struct {
	Subnet
	AvailabilityZoneID, CidrBlock, State, OwnerID, SubnetARN string
	AvailableIPAddressCount                                  int
	DefaultForAz                                             bool

	last     netip.Addr
	returned []netip.Addr
}

func (n *subnet) takeAddress() netip.Addr {
	n.AvailableIPAddressCount--
	if len(n.returned) > 0 {
		addr := n.returned[0]
		n.returned = n.returned[1:]
		return addr
	}
	n.last = n.last.Next()
	return n.last
}

func (n *subnet) returnAddress(addr netip.Addr) {
	n.AvailableIPAddressCount++
	n.returned = append(n.returned, addr)
}

// AddSubnet creates a subnet and returns its id, which it makes up if there is none.
func (s *Service) AddSubnet(n Subnet) string {
	defer s.enter()()
	n.ID, n.VPC = cmp.Or(n.ID, s.newID("subnet")), cmp.Or(n.VPC, DefaultVPC)
	block := byte(s.subnets.added)
	stored := &subnet{
		Subnet: n, AvailabilityZoneID: s.zoneID(n.Zone), CidrBlock: fmt.Sprintf("10.%d.0.0/16", block), State: "available",
		OwnerID: s.opts.Account, SubnetARN: s.arn("subnet/" + n.ID), AvailableIPAddressCount: subnetAddresses,
		last: netip.AddrFrom4([4]byte{10, block, 0, 3}),
	}
	s.subnets.put(n.ID, stored)
	s.tagged[n.ID] = &stored.Tags
	return n.ID
}

// SetFreeAddresses sets how many more machines a subnet takes. It panics on an unknown id.
func (s *Service) SetFreeAddresses(subnetID string, n int) {
	defer s.enter()()
	s.subnets.get(subnetID).AvailableIPAddressCount = n
}

var subnetKind = kind[*subnet]{
	noun: "subnet", errorCode: "InvalidSubnetID", minPage: 5, maxPage: 1000,
	tags: func(n *subnet) Tags { return n.Tags },
	fields: map[string]field[*subnet]{
		"subnet-id":            one(func(n *subnet) string { return n.ID }),
		"vpc-id":               one(func(n *subnet) string { return n.VPC }),
		"state":                one(func(n *subnet) string { return n.State }),
		"availability-zone":    one(func(n *subnet) string { return n.Zone }),
		"availability-zone-id": one(func(n *subnet) string { return n.AvailabilityZoneID }),
	},
}

type describeSubnetsInput struct {
	listInput
	IDs []string `query:"SubnetId"`
}

func (s *Service) describeSubnets(in *describeSubnetsInput) (any, error) {
	page, next, err := subnetKind.list(s, &s.subnets, in.IDs, in.listInput)
	return struct {
		SubnetSet []subnet
		NextToken string
	}{mapped(page, copied), next}, err
}

// SecurityGroup is a group without rules.
type SecurityGroup struct {
	ID   string `xml:"groupId"`
	Name string `xml:"groupName"`
	VPC  string `xml:"vpcId"`
	Tags Tags   `xml:"tagSet"`
}

// AddSecurityGroup creates a group and returns its id, which it makes up if there is none.
func (s *Service) AddSecurityGroup(g SecurityGroup) string {
	defer s.enter()()
	g.ID, g.VPC = cmp.Or(g.ID, s.newID("sg")), cmp.Or(g.VPC, DefaultVPC)
	s.groups.put(g.ID, &g)
	s.tagged[g.ID] = &g.Tags
	return g.ID
}

var groupKind = kind[*SecurityGroup]{
	noun: "security group", errorCode: "InvalidGroup", minPage: 5, maxPage: 1000,
	tags: func(g *SecurityGroup) Tags { return g.Tags },
	fields: map[string]field[*SecurityGroup]{
		"group-id":   one(func(g *SecurityGroup) string { return g.ID }),
		"group-name": one(func(g *SecurityGroup) string { return g.Name }),
		"vpc-id":     one(func(g *SecurityGroup) string { return g.VPC }),
	},
}

type describeGroupsInput struct {
	listInput
	IDs []string `query:"GroupId"`
}

func (s *Service) describeGroups(in *describeGroupsInput) (any, error) {
	page, next, err := groupKind.list(s, &s.groups, in.IDs, in.listInput)
	return struct {
		SecurityGroupInfo []SecurityGroup
		NextToken         string
	}{mapped(page, copied), next}, err
}
