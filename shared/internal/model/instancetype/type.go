package instancetype

import (
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Type is an instance type as one class would launch it.
type Type struct {
	*Info
	// Labels holds only keys of requirement.TypeKeys.
	Labels requirement.Labels
	// Nominal is Capacity with the advertised memory. Capacity is what the
	// operating system sees, and Allocatable what kubelet leaves to workloads.
	Nominal, Capacity, Allocatable resources.Vector
	// Image is the first of the class's images that runs on the type, if any does.
	Image string
	// Exotic types, bare metal or accelerated, are launched only when nothing else fits.
	Exotic bool
	// Unsuited says why the class cannot use the type, or is empty.
	Unsuited string
}

// class holds what ForClass works out once for all types.
type class struct {
	spec   *api.NodeClassSpec
	family api.AMIFamily
	// windowsBuild is empty for Linux.
	windowsBuild string
	// strategy is that of the placement group, if there is one.
	strategy string
	images   []image

	dataBytes                   int64
	efaOnly, efaOnlyOnFirstCard int
	overhead                    overhead
}

type image struct {
	id           string
	requirements requirement.Set
}

// ForClass returns one Type for each of the catalog's, in the same order.
func ForClass(c *Catalog, spec *api.NodeClassSpec, status *api.NodeClassStatus) []Type {
	f := amifamily.Of(spec)
	cl := class{
		spec: spec, family: f, windowsBuild: amifamily.WindowsBuild(f),
		dataBytes: amifamily.DataBytes(spec), overhead: overheadOf(&spec.Kubelet),
	}
	cl.efaOnly, cl.efaOnlyOnFirstCard = amifamily.EFAOnlyInterfaces(spec)
	if status != nil {
		for _, ami := range status.AMIs {
			cl.images = append(cl.images, image{ami.ID, requirement.Join(ami.Requirements)})
		}
		if status.PlacementGroup != nil {
			cl.strategy = status.PlacementGroup.Strategy
		}
	}
	types := make([]Type, len(c.Types))
	for i := range c.Types {
		types[i] = cl.derive(&c.Types[i])
	}
	return types
}

func (c *class) derive(info *Info) Type {
	t := Type{Info: info, Labels: labels(info, c.windowsBuild), Capacity: c.capacity(info)}
	t.Nominal = t.Capacity
	t.Nominal[resources.Memory] = info.MemoryMiB * mib
	t.Allocatable = c.allocatable(info, t.Capacity)
	for _, image := range c.images {
		if image.requirements.Matches(t.Labels) {
			t.Image, t.Labels[api.LabelImageID] = image.id, image.id
			break
		}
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
	case c.windowsBuild != "" && t.Arch != "amd64":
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
	case min(left[resources.CPU], left[resources.Memory], left[resources.Pods], left[resources.Storage]) == 0:
		return "nothing is allocatable after kubelet's reservations"
	}
	return ""
}

func (c *class) interfacesFit(info *Info) bool {
	for _, nic := range c.spec.NetworkInterfaces {
		if int(nic.DeviceIndex) >= info.interfacesOn(int(nic.NetworkCardIndex)) {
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
