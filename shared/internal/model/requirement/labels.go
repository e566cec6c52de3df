package requirement

import (
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
)

const instance = "karpenter.k8s.aws/instance-"

// Labels of an instance type.
const (
	InstanceType            = "node.kubernetes.io/instance-type"
	Arch                    = "kubernetes.io/arch"
	OS                      = "kubernetes.io/os"
	WindowsBuild            = "node.kubernetes.io/windows-build"
	Family                  = instance + "family"
	Size                    = instance + "size"
	Category                = instance + "category"
	Generation              = instance + "generation"
	Flex                    = instance + "capability-flex"
	CPU                     = instance + "cpu"
	Memory                  = instance + "memory"
	CPUManufacturer         = instance + "cpu-manufacturer"
	ClockSpeed              = instance + "cpu-sustained-clock-speed-mhz"
	Hypervisor              = instance + "hypervisor"
	EncryptionInTransit     = instance + "encryption-in-transit-supported"
	LocalNVMe               = instance + "local-nvme"
	EBSBandwidth            = instance + "ebs-bandwidth"
	NetworkBandwidth        = instance + "network-bandwidth"
	GPUName                 = instance + "gpu-name"
	GPUManufacturer         = instance + "gpu-manufacturer"
	GPUCount                = instance + "gpu-count"
	GPUMemory               = instance + "gpu-memory"
	AcceleratorName         = instance + "accelerator-name"
	AcceleratorManufacturer = instance + "accelerator-manufacturer"
	AcceleratorCount        = instance + "accelerator-count"
)

// Labels of an offering: where and how a type is launched.
const (
	Region                   = "topology.kubernetes.io/region"
	Zone                     = "topology.kubernetes.io/zone"
	ZoneID                   = "topology.k8s.aws/zone-id"
	CapacityType             = "karpenter.sh/capacity-type"
	Tenancy                  = instance + "tenancy"
	ReservationID            = "karpenter.k8s.aws/capacity-reservation-id"
	ReservationType          = "karpenter.k8s.aws/capacity-reservation-type"
	ReservationInterruptible = "karpenter.k8s.aws/capacity-reservation-interruptible"
	PlacementGroupID         = "karpenter.k8s.aws/placement-group-id"
	PlacementPartition       = "karpenter.k8s.aws/placement-group-partition"
)

// Labels that name a claim's owners. Kubelet gets neither.
const (
	NodePool  = "karpenter.sh/nodepool"
	NodeClass = "karpenter.k8s.aws/ec2nodeclass"
)

// TypeKeys lists the labels that an instance type and its image decide.
var TypeKeys = []string{
	InstanceType, Arch, OS, WindowsBuild, Family, Size, Category, Generation, Flex, CPU, Memory, CPUManufacturer,
	ClockSpeed, Hypervisor, EncryptionInTransit, LocalNVMe, EBSBandwidth, NetworkBandwidth, GPUName, GPUManufacturer,
	GPUCount, GPUMemory, AcceleratorName, AcceleratorManufacturer, AcceleratorCount, api.LabelImageID,
}

// OfferingKeys lists the labels that an offering decides.
var OfferingKeys = []string{
	Region, Zone, ZoneID, CapacityType, Tenancy, ReservationID, ReservationType, ReservationInterruptible,
	PlacementGroupID, PlacementPartition,
}

// WellKnown reports whether the machine decides the value of a canonical key.
func WellKnown(key string) bool {
	return slices.Contains(TypeKeys, key) || slices.Contains(OfferingKeys, key)
}

var aliases = map[string]string{
	"beta.kubernetes.io/arch":                  Arch,
	"beta.kubernetes.io/os":                    OS,
	"beta.kubernetes.io/instance-type":         InstanceType,
	"failure-domain.beta.kubernetes.io/zone":   Zone,
	"failure-domain.beta.kubernetes.io/region": Region,
	"topology.ebs.csi.aws.com/zone":            Zone,
}

// Canonical returns the label that key stands for.
func Canonical(key string) string {
	if canonical, ok := aliases[key]; ok {
		return canonical
	}
	return key
}
