package launchtemplate

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// Input is what all templates of one launch share.
type Input struct {
	Deployment          deployment.Deployment
	ClassName, PoolName string
	Spec                *api.NodeClassSpec
	Status              *api.NodeClassStatus
	// Cluster is nil in a deployment that joins none.
	Cluster *userdata.Cluster
	// Pool is nil when a class is validated on its own.
	Pool *api.ClaimTemplate
	// Labels holds the values chosen for custom requirement keys.
	Labels requirement.Labels
	// Tainted has the Node register with the taint that keeps kube-scheduler off it.
	Tainted bool
}

// Variant is what differs between the templates of one Input. Types with equal variants share a template.
type Variant struct {
	Image        string
	CapacityType compute.CapacityType
	Reservation  string
	// Market counts only for Capacity Blocks and interruptible reservations.
	Market    compute.Market
	Dedicated bool
	Partition int32
	// MaxPods is 0 where the image works it out.
	MaxPods int
	// EFA counts the EFA interfaces that a machine gets.
	EFA int
	// FirstEFACard is the network card that gets the first of them.
	FirstEFACard int
}

// VariantOf sets the fields that an instance type decides: Image, MaxPods and those on EFA.
func VariantOf(spec *api.NodeClassSpec, t *instancetype.Type, wantEFA bool) Variant {
	v := Variant{Image: t.Image}
	if wantEFA || len(spec.NetworkInterfaces) > 0 {
		v.EFA = int(t.Capacity[resources.EFA])
		v.FirstEFACard = t.FirstEFACard()
	}
	// Images know each type's limit and kubelet applies podsPerCore, but neither knows how
	// the CNI is set up, or that an efa-only interface has taken the place of one with addresses.
	_, displaced := amifamily.EFAOnlyInterfaces(spec)
	switch f := amifamily.Of(spec); {
	case f == api.Custom:
	case spec.Kubelet.MaxPods != nil:
		v.MaxPods = int(*spec.Kubelet.MaxPods)
	case (displaced > 0 || spec.PodNetworking != api.PodNetworking{}) && !amifamily.IsWindows(f):
		v.MaxPods = int(t.Capacity[resources.Pods])
	}
	return v
}

// Build returns the template of a variant. It fails if the boot data cannot be written.
func Build(in Input, v Variant) (Template, error) {
	if in.Spec.LaunchTemplate != "" {
		return Template{}, fmt.Errorf("class %q uses the existing launch template %q, so none is built for it", in.ClassName, in.Spec.LaunchTemplate)
	}
	bootData, err := userdata.Render(bootInput(in, v))
	if err != nil {
		return Template{}, fmt.Errorf("writing the boot data of class %q: %w", in.ClassName, err)
	}
	t := Template{
		Tags:                 tags.For(in.Deployment, in.ClassName, in.PoolName, in.Spec.Tags),
		Image:                v.Image,
		UserData:             bootData,
		InstanceProfile:      cmp.Or(in.Status.InstanceProfile, in.Spec.InstanceProfile),
		DetailedMonitoring:   in.Spec.DetailedMonitoring,
		Metadata:             amifamily.Metadata(in.Spec),
		Disks:                disks(in.Spec, amifamily.ImageByID(in.Status, v.Image)),
		Interfaces:           interfaces(in, v),
		NestedVirtualization: in.Spec.CPUOptions.NestedVirtualization,
		Placement:            Placement{Dedicated: v.Dedicated},
		Reservation:          v.Reservation,
	}
	if group := in.Status.PlacementGroup; group != nil {
		t.Placement.GroupID, t.Placement.Partition = group.ID, v.Partition
	}
	if v.Market == compute.MarketCapacityBlock || v.Market == compute.MarketInterruptible {
		t.Market = v.Market
	}
	t.Name, err = name(in.Deployment.Name, in.ClassName, t)
	return t, err
}

func bootInput(in Input, v Variant) userdata.Input {
	boot := userdata.Input{Spec: in.Spec, Cluster: in.Cluster, Labels: requirement.Labels{}, MaxPods: v.MaxPods}
	maps.Copy(boot.Labels, in.Labels)
	if in.Pool != nil {
		maps.Copy(boot.Labels, in.Pool.Metadata.Labels)
		boot.Taints = slices.Concat(in.Pool.Spec.Taints, in.Pool.Spec.StartupTaints)
	}
	if in.Tainted {
		boot.Taints = append(boot.Taints, api.Taint{Key: api.TaintUnbound, Effect: "NoSchedule"})
		boot.Labels[api.LabelDeployment] = in.Deployment.Name
	}
	boot.Labels[api.LabelNodePool] = in.PoolName
	boot.Labels[api.LabelImageID] = v.Image
	boot.Labels[requirement.CapacityType] = string(v.CapacityType)
	return boot
}

const maxName = 128

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// name shortens a long class name. The hash still covers all of it, through the ownership tags.
func name(deployment, class string, t Template) (string, error) {
	content, err := json.Marshal(t)
	if err != nil {
		return "", fmt.Errorf("naming a launch template of class %q: %w", class, err)
	}
	sum := sha256.Sum256(content)
	prefix := "fleetwright/" + deployment + "/" + notInName.ReplaceAllString(class, "_")
	suffix := fmt.Sprintf("/%x", sum[:10])
	return prefix[:min(len(prefix), maxName-len(suffix))] + suffix, nil
}
