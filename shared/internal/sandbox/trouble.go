package sandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// Shortage names offerings that EC2 has run out of. An empty field is any, and Type may be a pattern such as c6i.*.
type Shortage struct {
	Type         string `json:"type"`
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
	// Clear gives them back.
	Clear bool `json:"clear"`
}

// SetShortage starts or ends a shortage. It refuses one that would match nothing, since that is a slip.
func (s *Sandbox) SetShortage(o Shortage) error {
	matches := func(t *ec2sim.InstanceType) bool {
		ok, _ := path.Match(o.Type, t.Name) // a bad pattern matches nothing
		return ok
	}
	pool := ec2sim.Pool{Type: o.Type, Zone: o.Zone, CapacityType: ec2sim.CapacityType(o.CapacityType)}
	switch {
	case o.Type != "" && !slices.ContainsFunc(s.Cloud.Catalog.Types(), matches):
		return fmt.Errorf("no instance type matches %.60q: `fleetwright get instance-types` lists them, and 'c6i.*' names a family", o.Type)
	case o.Zone != "" && !slices.Contains(s.Cloud.Zones, o.Zone):
		return fmt.Errorf("there is no zone %.60q: use %s", o.Zone, strings.Join(s.Cloud.Zones, ", "))
	case o.CapacityType != "" && pool.CapacityType != ec2sim.Spot && pool.CapacityType != ec2sim.OnDemand:
		return fmt.Errorf("%.60q is not a capacity type that can run short: use spot or on-demand", o.CapacityType)
	case !o.Clear:
		s.Cloud.EC2.SetCapacity(pool, 0)
	case pool == ec2sim.Pool{}:
		s.Cloud.EC2.ClearCapacity()
	default:
		s.Cloud.EC2.SetCapacity(pool, ec2sim.Unlimited)
	}
	return nil
}

// machine finds a live machine by its instance id or by its Node's name.
func (s *Sandbox) machine(name string) (ec2sim.Instance, error) {
	for _, m := range s.Cloud.EC2.Instances() {
		if m.Live() && (m.ID == name || s.Cloud.EC2.Host(m.ID).Hostname == name) {
			return m, nil
		}
	}
	return ec2sim.Instance{}, fmt.Errorf("no machine %.80q is running: give an instance id or a Node's name from `fleetwright get nodeclaims`", name)
}

// Interrupt sends a spot machine's warning. EC2 terminates it after ec2sim.InterruptionNotice, unless the workers do so first.
func (s *Sandbox) Interrupt(machine string) error {
	m, err := s.machine(machine)
	if err != nil {
		return err
	}
	if m.CapacityType != ec2sim.Spot {
		return fmt.Errorf("%s is %s, and EC2 only interrupts spot: allow spot in its pool's karpenter.sh/capacity-type", machine, m.CapacityType)
	}
	s.Cloud.EC2.InterruptSpot(m.ID)
	return nil
}

// Maintenance is a machine's scheduled retirement.
type Maintenance struct {
	// Machine is an instance id or a Node's name.
	Machine string `json:"machine"`
	// In is the time from the notice to the start.
	In time.Duration `json:"in"`
}

// ScheduleMaintenance sends AWS Health's notice. EC2 stops the machine at the start time.
func (s *Sandbox) ScheduleMaintenance(o Maintenance) error {
	if o.In < 0 {
		return fmt.Errorf("maintenance cannot start %s ago: give a time ahead, such as 48h", -o.In)
	}
	m, err := s.machine(o.Machine)
	if err != nil {
		return err
	}
	s.Cloud.EC2.ScheduleRetirement(m.ID, o.In)
	return nil
}

// Impairment is a machine's failed status check.
type Impairment struct {
	// Machine is an instance id or a Node's name.
	Machine string `json:"machine"`
	// Clear makes it pass again.
	Clear bool `json:"clear"`
}

// Impair makes a machine fail EC2's system status check. As on AWS, no event says so.
func (s *Sandbox) Impair(o Impairment) error {
	m, err := s.machine(o.Machine)
	if err != nil {
		return err
	}
	s.Cloud.EC2.SetImpaired(m.ID, ec2sim.SystemCheck, !o.Clear)
	return nil
}

// PublishImage releases new images for an alias, such as al2023@latest, al2023 or al2023@v20270101. They become
// its family's latest. An empty alias stands for every family.
func (s *Sandbox) PublishImage(alias string) error {
	families := account.Families()
	family, version, _ := strings.Cut(alias, "@")
	if alias != "" {
		if !slices.Contains(families, family) {
			return fmt.Errorf("no alias has the family %.40q: use %s", family, strings.Join(families, ", "))
		}
		families = []string{family}
	}
	for _, family := range families {
		release := version
		if version == "" || version == "latest" {
			release = s.Cloud.NextVersion(family)
		}
		if _, err := s.Cloud.PublishImages(family, release); err != nil {
			return err
		}
	}
	return s.SetBoot(*s.boot.Load()) // which applies to the images that exist
}
