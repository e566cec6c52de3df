package instancetype

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// The category and the generation, as in inf2 and u-6tb1.
var familyName = regexp.MustCompile(`^([a-z]+)(?:-[0-9]+tb)?([0-9]+)`)

// labels leaves out what cannot be derived, so that requirements see it as absent.
func labels(info *Info) requirement.Labels {
	l := make(requirement.Labels, len(requirement.TypeKeys))
	family, size, dotted := strings.Cut(info.Name, ".")
	l[requirement.InstanceType] = info.Name
	l[requirement.Arch] = info.Arch
	l[requirement.Flex] = strconv.FormatBool(strings.Contains(family, "-flex"))
	l[requirement.CPU] = strconv.Itoa(info.VCPUs)
	l[requirement.Memory] = strconv.FormatInt(info.MemoryMiB, 10)
	l[requirement.ClockSpeed] = strconv.Itoa(info.ClockMHz)
	l[requirement.Hypervisor] = info.Hypervisor
	l[requirement.EncryptionInTransit] = strconv.FormatBool(info.EncryptionInTransit)

	if dotted {
		l[requirement.Family], l[requirement.Size] = family, size
	}
	if m := familyName.FindStringSubmatch(family); m != nil {
		l[requirement.Category], l[requirement.Generation] = m[1], m[2]
	}
	if info.CPUManufacturer != "" {
		l[requirement.CPUManufacturer] = slug(info.CPUManufacturer)
	}
	if info.InstanceStoreNVMe {
		l[requirement.LocalNVMe] = strconv.FormatInt(info.InstanceStoreGB, 10)
	}
	if info.EBSMbps > 0 {
		l[requirement.EBSBandwidth] = strconv.Itoa(info.EBSMbps)
	}
	if info.NetworkMbps > 0 {
		l[requirement.NetworkBandwidth] = strconv.Itoa(info.NetworkMbps)
	}
	addDevices(l, info)
	return l
}

// labelOS sets the labels that depend on the image, in place of another image's.
func (c *class) labelOS(l requirement.Labels, info *Info) {
	delete(l, requirement.OS)
	delete(l, requirement.WindowsBuild)
	switch {
	case !c.windows:
		l[requirement.OS] = "linux"
	case info.Arch == "amd64":
		l[requirement.OS] = amifamily.Windows
		if build := amifamily.WindowsBuild(c.family); build != "" {
			l[requirement.WindowsBuild] = build
		}
	}
}

// addDevices labels only a type that has one model of a device: a label has one value.
func addDevices(l requirement.Labels, info *Info) {
	if len(info.GPUs) == 1 {
		gpu := info.GPUs[0]
		l[requirement.GPUName] = slug(gpu.Name)
		l[requirement.GPUManufacturer] = slug(gpu.Manufacturer)
		l[requirement.GPUCount] = strconv.Itoa(max(gpu.Count, 1)) // see FractionalGPU
		l[requirement.GPUMemory] = strconv.Itoa(gpu.MemoryMiB)
	}
	var accelerator Device
	switch {
	case len(info.Neurons) == 1:
		accelerator = info.Neurons[0]
		accelerator.Manufacturer = "aws"
	case len(info.Neurons) == 0 && len(info.Inference) == 1:
		accelerator = info.Inference[0]
	default:
		return
	}
	l[requirement.AcceleratorName] = slug(accelerator.Name)
	l[requirement.AcceleratorManufacturer] = slug(accelerator.Manufacturer)
	l[requirement.AcceleratorCount] = strconv.Itoa(accelerator.Count)
}

func slug(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }
