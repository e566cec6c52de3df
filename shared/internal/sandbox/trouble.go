package sandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"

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

// Interrupt sends a spot machine's warning. EC2 terminates it after ec2sim.InterruptionNotice, unless the workers do so first.
func (s *Sandbox) Interrupt(id string) error {
	switch m, known := s.Cloud.EC2.Instance(id); {
	case s.Cloud.EC2.InterruptSpot(id):
		return nil
	case !known || !m.Live():
		return fmt.Errorf("no machine %.40q is running: `fleetwright get nodeclaims` lists those that are", id)
	default:
		return fmt.Errorf("%s is %s, and EC2 only interrupts spot: allow spot in its pool's karpenter.sh/capacity-type", id, m.CapacityType)
	}
}
