package audit

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/condition"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// AssumedName is that of the pool and the class that stand in where there are none.
const AssumedName = "default"

// GettingStartedPool returns the pool of Karpenter's guide, for some architectures and capacity types.
func GettingStartedPool(class string, architectures, capacityTypes []string) *api.NodePool {
	pool := &api.NodePool{Metadata: api.ObjectMeta{Name: AssumedName}}
	pool.Spec.Template.Spec = api.ClaimTemplateSpec{NodeClassRef: api.NodeClassRef{Name: class}, Requirements: append([]api.Requirement{
		{Key: requirement.Arch, Operator: api.In, Values: architectures},
		{Key: requirement.OS, Operator: api.In, Values: []string{"linux"}},
		{Key: requirement.CapacityType, Operator: api.In, Values: capacityTypes},
	}, generalTypes...)}
	return pool
}

var (
	generalCategories = []string{"c", "m", "r"}
	generalTypes      = []api.Requirement{
		{Key: requirement.Category, Operator: api.In, Values: generalCategories}, {Key: requirement.Generation, Operator: api.Gt, Values: []string{"2"}},
	}
)

// GettingStartedClass returns the class of Karpenter's guide, as far as it bears on a price.
func GettingStartedClass(name string) *api.EC2NodeClass {
	return &api.EC2NodeClass{Metadata: api.ObjectMeta{Name: name}, Spec: api.NodeClassSpec{AMISelectorTerms: []api.AMISelectorTerm{{Alias: "al2023@latest"}}}}
}

// AssumeResolved makes a class ready with no call to AWS. Unless its status says otherwise, it has a subnet in each
// of some zones, which are given with their IDs, and an image that runs on any type.
func AssumeResolved(class *state.Class, zones map[string]string, now time.Time) {
	status := &class.Status
	if len(status.Subnets) == 0 {
		for _, zone := range slices.Sorted(maps.Keys(zones)) {
			status.Subnets = append(status.Subnets, api.Subnet{ID: "subnet-in-" + zone, Zone: zone, ZoneID: zones[zone]})
		}
	}
	if len(status.AMIs) == 0 {
		status.AMIs = []api.AMI{{ID: "ami-assumed"}}
	}
	if amifamily.IsWindows(amifamily.Of(&class.Spec)) {
		for i := range status.AMIs {
			status.AMIs[i].Platform, status.AMIs[i].License = amifamily.Windows, api.WindowsLicense
		}
	}
	// Planning a launch writes its boot data, which needs these.
	class.Cluster = &userdata.Cluster{Name: "assumed", Endpoint: "https://cluster.invalid", Version: "1.34", ServiceCIDR: "172.20.0.0/16"}
	if name := class.Spec.LaunchTemplate; name != "" {
		status.LaunchTemplate = &api.LaunchTemplate{ID: "lt-assumed", Name: name, Version: 1}
	}
	status.Conditions = condition.Set(status.Conditions, condition.True(api.Ready), class.Generation, now)
}
