// Package seed makes a simulated account fit a user's own manifests, so that they can be rehearsed unedited.
package seed

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// Account adds to a simulated account whatever the classes among some manifests select, if it is not there yet.
func Account(w *account.World, manifests []api.Manifest) {
	s := &seeder{World: w, made: map[string]bool{}}
	for _, zone := range requirementsOf("", manifests)[requirement.Zone] {
		s.zone(zone)
	}
	for _, m := range manifests {
		if class, ok := m.(*api.EC2NodeClass); ok {
			s.class(&class.Spec, requirementsOf(class.Metadata.Name, manifests))
		}
	}
}

type seeder struct {
	*account.World
	made map[string]bool
}

// first reports whether a selector is new. Classes share selectors, and must then share what they select.
func (s *seeder) first(kind string, selector any) bool {
	key := fmt.Sprintf("%s %q", kind, selector)
	seen := s.made[key]
	s.made[key] = true
	return !seen
}

// wanted holds the values that a class's pools name for each label.
type wanted map[string][]string

// requirementsOf gathers those of a class's pools, or with no name those of all pools.
func requirementsOf(class string, manifests []api.Manifest) wanted {
	values := wanted{}
	for _, m := range manifests {
		pool, ok := m.(*api.NodePool)
		if !ok || class != "" && pool.Spec.Template.Spec.NodeClassRef.Name != class {
			continue
		}
		for _, r := range pool.Spec.Template.Spec.Requirements {
			if key := requirement.Canonical(r.Key); r.Operator == api.In {
				values[key] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(values[key], r.Values))))
			}
		}
	}
	return values
}

// zone opens one that a pool names, even another region's.
func (s *seeder) zone(name string) {
	if slices.Contains(s.Zones, name) {
		return
	}
	s.EC2.AddZone(ec2sim.Zone{Name: name, ID: fmt.Sprint("sandbox-az", len(s.Zones)+1)})
	s.Zones = append(s.Zones, name)
	s.Subnets = append(s.Subnets, s.EC2.AddSubnet(ec2sim.Subnet{Zone: name, Tags: tagsFor(discovery)}))
}

func (s *seeder) class(spec *api.NodeClassSpec, pools wanted) {
	zones := pools[requirement.Zone]
	if len(zones) == 0 {
		zones = s.Zones
	}
	s.identity(spec)
	s.subnets(spec.SubnetSelectorTerms, zones)
	s.securityGroups(spec.SecurityGroupSelectorTerms)
	s.images(spec, pools[requirement.Arch])
	s.reservations(spec.CapacityReservationSelectorTerms, s.typeFor(pools), zones[0])
	if g := spec.PlacementGroupSelector; g != nil && s.first("placement group", *g) {
		s.EC2.AddPlacementGroup(ec2sim.PlacementGroup{ID: g.ID, Name: cmp.Or(g.Name, g.ID), Strategy: "cluster"})
	}
	if name := spec.LaunchTemplate; name != "" && name != account.ExistingTemplate && s.first("template", name) {
		image, _ := s.SSM.Get(account.PlainImageParameter)
		s.EC2.AddTemplate(ec2sim.Template{Name: name, Image: image, Profile: account.NodeRole, Groups: []string{s.SecurityGroup}})
	}
}

func (s *seeder) identity(spec *api.NodeClassSpec) {
	if spec.Role != "" {
		s.AddNodeRole(spec.Role)
	} else if _, exists := s.IAM.Usable(spec.InstanceProfile); !exists && spec.InstanceProfile != "" {
		s.IAM.AddProfile(spec.InstanceProfile, account.NodeRole)
	}
}

// subnets deals those that are named by id over the zones, and makes one in every zone for a term with tags.
func (s *seeder) subnets(terms []api.SubnetSelectorTerm, zones []string) {
	for i, term := range terms {
		switch {
		case !s.first("subnet", term):
		case term.ID != "":
			s.EC2.AddSubnet(ec2sim.Subnet{ID: term.ID, Zone: zones[i%len(zones)], Tags: tagsFor(term.Tags)})
		case !maps.Equal(term.Tags, discovery):
			for _, zone := range s.Zones {
				s.EC2.AddSubnet(ec2sim.Subnet{Zone: zone, Tags: tagsFor(term.Tags)})
			}
		}
	}
}

// discovery selects the network that every account starts with.
var discovery = map[string]string{account.DiscoveryTag: account.Cluster}

func (s *seeder) securityGroups(terms []api.SecurityGroupSelectorTerm) {
	for _, term := range terms {
		if !maps.Equal(term.Tags, discovery) && s.first("security group", term) {
			name := cmp.Or(matching(term.Name), fmt.Sprint("sandbox-", len(s.made)))
			s.EC2.AddSecurityGroup(ec2sim.SecurityGroup{ID: term.ID, Name: name, Tags: tagsFor(term.Tags)})
		}
	}
}

// reservedMachines is the size of a reservation: enough to launch into, and few enough to run out.
const reservedMachines = 4

func (s *seeder) reservations(terms []api.ReservationSelectorTerm, instanceType, zone string) {
	for _, term := range terms {
		if s.first("reservation", term) {
			s.EC2.AddReservation(ec2sim.Reservation{
				ID: term.ID, Tags: tagsFor(term.Tags), Owner: term.OwnerID, MatchCriteria: term.InstanceMatchCriteria,
				InstanceType: instanceType, Zone: zone, Count: reservedMachines,
			})
		}
	}
}

// typeFor returns the cheapest type of the names, families and categories that pools ask for.
func (s *seeder) typeFor(pools wanted) string {
	types := slices.SortedStableFunc(slices.Values(s.Catalog.Types()), func(a, b *ec2sim.InstanceType) int { return cmp.Compare(a.OnDemand, b.OnDemand) })
	i := slices.IndexFunc(types, func(t *ec2sim.InstanceType) bool {
		family, size, _ := strings.Cut(t.Name, ".")
		arch := "amd64"
		if slices.Contains(t.Architectures, arm64) {
			arch = arm64
		}
		for key, value := range map[string]string{
			requirement.InstanceType: t.Name, requirement.Family: family, requirement.Size: size,
			requirement.Category: family[:max(strings.IndexAny(family, "0123456789"), 0)],
			requirement.Arch:     arch,
		} {
			if len(pools[key]) > 0 && !slices.Contains(pools[key], value) {
				return false
			}
		}
		return t.OnDemand > 0
	})
	return types[max(i, 0)].Name
}

// matching returns a text that an EC2 filter matches.
var matching = strings.NewReplacer(`\*`, "*", `\?`, "?", `\\`, `\`, "*", "sandbox", "?", "0").Replace

func tagsFor(selector map[string]string) ec2sim.Tags {
	tags := ec2sim.Tags{}
	for key, pattern := range selector {
		tags[key] = matching(pattern)
	}
	return tags
}
