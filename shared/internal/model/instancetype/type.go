package instancetype

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// Type is an instance type as one class would launch it.
type Type struct {
	*Info
	// Labels holds only keys of requirement.TypeKeys.
	Labels requirement.Labels
	// Nominal is Capacity with the advertised memory. Capacity is what the
	// operating system sees, and Allocatable what kubelet leaves to workloads.
	Nominal, Capacity, Allocatable resources.Vector
	// Extended is its other resources, all of which are allocatable.
	Extended resources.Extended
	// EBSVolumes is how many volumes its pods can attach, or zero if that is not known.
	EBSVolumes int
	// Image is the first of the class's images that runs on the type, if any does.
	Image string
	// Exotic types, bare metal or accelerated, are launched only when nothing else fits.
	Exotic bool
	// Unsuited says why the class cannot use the type, or is empty.
	Unsuited string
}

// class holds what ForClass works out once for all types that run one image.
type class struct {
	spec *api.NodeClassSpec
	// kubelet includes the settings in the class's user data.
	kubelet   api.Kubelet
	hugePages resources.Extended
	// strategy is that of the placement group, if there is one.
	strategy                    string
	efaOnly, efaOnlyOnFirstCard int
	overhead                    overhead

	image        string
	requirements requirement.Set
	family       api.AMIFamily
	windows      bool
	dataBytes    int64
	diskRefusal  string
}

// ForClass returns one Type for each of the catalog's, in the same order.
func ForClass(c *Catalog, spec *api.NodeClassSpec, status *api.NodeClassStatus) []Type {
	status = cmp.Or(status, &api.NodeClassStatus{})
	base := class{spec: spec, kubelet: userdata.EffectiveKubelet(spec), hugePages: userdata.HugePages(spec)}
	base.overhead = overheadOf(&base.kubelet)
	base.efaOnly, base.efaOnlyOnFirstCard = amifamily.EFAOnlyInterfaces(spec)
	if status.PlacementGroup != nil {
		base.strategy = status.PlacementGroup.Strategy
	}
	var byImage []*class
	for i := range status.AMIs {
		byImage = append(byImage, base.with(&status.AMIs[i]))
	}
	byImage = append(byImage, base.with(&api.AMI{})) // for the types that no image serves

	types := make([]Type, len(c.Types))
	for i := range c.Types {
		info := &c.Types[i]
		l := labels(info)
		for _, cl := range byImage {
			cl.labelOS(l, info)
			if cl.requirements.Matches(l) {
				types[i] = cl.derive(info, l)
				break
			}
		}
	}
	return types
}

func (c class) with(image *api.AMI) *class {
	c.image, c.requirements = image.ID, requirement.Join(image.Requirements)
	c.family = amifamily.Runs(c.spec, image)
	c.windows = amifamily.IsWindows(c.family) || image.Platform == amifamily.Windows
	c.dataBytes = amifamily.DataBytes(c.spec, image)
	c.diskRefusal = amifamily.DiskRefusal(c.spec.BlockDeviceMappings, image)
	return &c
}

func (c *class) derive(info *Info, l requirement.Labels) Type {
	t := Type{Info: info, Labels: l, Capacity: c.capacity(info), Extended: c.hugePages, Image: c.image}
	t.Nominal, t.EBSVolumes = t.Capacity, c.ebsVolumes(info)
	t.Nominal[resources.Memory] = info.MemoryMiB * mib
	t.Allocatable = c.allocatable(info, t.Capacity)
	if c.image != "" {
		t.Labels[api.LabelImageID] = c.image
	}
	v := &t.Capacity
	t.Exotic = strings.Contains(t.Labels[requirement.Size], "metal") ||
		v[resources.NvidiaGPU]+v[resources.AMDGPU]+v[resources.Gaudi]+v[resources.Neuron] > 0
	t.Unsuited = c.unsuited(&t)
	return t
}

func (c *class) unsuited(t *Type) string {
	left := &t.Allocatable
	switch {
	case c.diskRefusal != "":
		return c.diskRefusal
	case c.windows && t.Arch != "amd64":
		return "Windows needs amd64"
	case c.family == api.AL2023 && t.Labels[requirement.Family] == "a1":
		return "AL2023 does not run on a1"
	// Bare metal names no hypervisor, and is built on Nitro.
	case c.spec.ConnectionTracking != nil && t.Hypervisor == "xen":
		return "connectionTracking needs Nitro"
	case c.spec.CPUOptions.NestedVirtualization == "enabled" && !t.NestedVirtualization:
		return "no nested virtualization"
	case c.strategy != "" && len(t.PlacementStrategies) > 0 && !slices.Contains(t.PlacementStrategies, c.strategy):
		return "the placement group's strategy is not supported"
	case !c.interfacesFit(t.Info):
		return "networkInterfaces do not fit the network cards"
	case min(left[resources.CPU], left[resources.Memory], left[resources.Pods]) == 0,
		left[resources.Storage] == 0 && amifamily.Of(c.spec) != api.Custom: // a tiny image may well run no kubelet
		return nothingAllocatable
	}
	return ""
}

func (c *class) interfacesFit(info *Info) bool {
	for _, nic := range c.spec.NetworkInterfaces {
		if int(nic.DeviceIndex) >= info.interfacesOn(int(nic.NetworkCardIndex)) {
			return false
		}
		if nic.InterfaceType == amifamily.EFAOnly && int(nic.NetworkCardIndex) < info.FirstEFACard() {
			return false
		}
	}
	return c.efaOnly <= info.EFAInterfaces
}

func (i *Info) interfacesOn(card int) int {
	if card < 0 || card >= len(i.CardInterfaces) {
		return 0
	}
	return i.CardInterfaces[card]
}

// FirstEFACard is the first network card that takes an EFA. Where several cards
// take one but not all do, as on p6-b300, the primary card is the exception.
func (i *Info) FirstEFACard() int {
	if i.EFAInterfaces > 1 && i.EFAInterfaces < len(i.CardInterfaces) {
		return 1
	}
	return 0
}

// FractionalGPU reports whether the type has a slice of a GPU, as g6f does. EC2 counts that as none, and a machine sees one.
func (i *Info) FractionalGPU() bool {
	return slices.ContainsFunc(i.GPUs, func(d Device) bool { return d.Count == 0 })
}
