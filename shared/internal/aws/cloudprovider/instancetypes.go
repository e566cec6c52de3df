package cloudprovider

import (
	"context"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
)

// architectures maps EC2's names to Kubernetes', for those that machines may have.
var architectures = map[string]string{"x86_64": "amd64", "arm64": "arm64"}

// InstanceTypes returns the region's hvm types for amd64 and arm64, without zones
// or prices, and the ways in which each is sold.
func (c *Client) InstanceTypes(ctx context.Context) (infos []instancetype.Info, sales map[string]compute.Sale, err error) {
	sales = map[string]compute.Sale{}
	in := &ec2.DescribeInstanceTypesInput{MaxResults: new(int32(100))}
	err = eachPage(ctx, ec2.NewDescribeInstanceTypesPaginator(c.ec2, in), func(page *ec2.DescribeInstanceTypesOutput) {
		for _, t := range page.InstanceTypes {
			info := infoOf(&t)
			if info.Arch == "" || !slices.Contains(t.SupportedVirtualizationTypes, types.VirtualizationTypeHvm) {
				continue
			}
			infos = append(infos, info)
			sales[info.Name] = compute.Sale{
				OnDemand: slices.Contains(t.SupportedUsageClasses, types.UsageClassTypeOnDemand),
				Spot:     slices.Contains(t.SupportedUsageClasses, types.UsageClassTypeSpot),
			}
		}
	})
	return infos, sales, err
}

// Offerings returns, by instance type, the zones that offer it.
func (c *Client) Offerings(ctx context.Context) (map[string][]string, error) {
	zones := map[string][]string{}
	in := &ec2.DescribeInstanceTypeOfferingsInput{LocationType: types.LocationTypeAvailabilityZone, MaxResults: new(int32(pageSize))}
	err := eachPage(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(c.ec2, in), func(page *ec2.DescribeInstanceTypeOfferingsOutput) {
		for _, offering := range page.InstanceTypeOfferings {
			name := string(offering.InstanceType)
			zones[name] = append(zones[name], value(offering.Location))
		}
	})
	return zones, err
}

func infoOf(t *types.InstanceTypeInfo) instancetype.Info {
	processor, storage := value(t.ProcessorInfo), value(t.InstanceStorageInfo)
	info := instancetype.Info{
		Name:                 string(t.InstanceType),
		VCPUs:                int(value(value(t.VCpuInfo).DefaultVCpus)),
		MemoryMiB:            value(value(t.MemoryInfo).SizeInMiB),
		CPUManufacturer:      value(processor.Manufacturer),
		ClockMHz:             thousandths(value(processor.SustainedClockSpeedInGhz)),
		Hypervisor:           string(t.Hypervisor),
		NestedVirtualization: slices.Contains(processor.SupportedFeatures, types.SupportedAdditionalProcessorFeatureNestedVirtualization),
		InstanceStoreGB:      value(storage.TotalSizeInGB),
		InstanceStoreNVMe:    t.InstanceStorageInfo != nil && storage.NvmeSupport != types.EphemeralNvmeSupportUnsupported,
	}
	for _, arch := range processor.SupportedArchitectures {
		if name, ok := architectures[string(arch)]; ok {
			info.Arch = name
		}
	}
	for _, strategy := range value(t.PlacementGroupInfo).SupportedStrategies {
		info.PlacementStrategies = append(info.PlacementStrategies, string(strategy))
	}
	if ebs := value(t.EbsInfo); ebs.EbsOptimizedSupport == types.EbsOptimizedSupportDefault {
		info.EBSMbps = int(value(value(ebs.EbsOptimizedInfo).MaximumBandwidthInMbps))
	}
	info.EBSAttachments = int(value(value(t.EbsInfo).MaximumEbsAttachments))
	info.SharedAttachments = value(t.EbsInfo).AttachmentLimitType == types.AttachmentLimitTypeShared
	addNetwork(&info, value(t.NetworkInfo))
	addDevices(&info, t)
	return info
}

func addNetwork(info *instancetype.Info, network types.NetworkInfo) {
	info.DefaultCard = int(value(network.DefaultNetworkCardIndex))
	info.IPv4PerInterface = int(value(network.Ipv4AddressesPerInterface))
	info.EFAInterfaces = int(value(value(network.EfaInfo).MaximumEfaInterfaces))
	info.EncryptionInTransit = value(network.EncryptionInTransitSupported)
	slices.SortStableFunc(network.NetworkCards, func(a, b types.NetworkCardInfo) int {
		return int(value(a.NetworkCardIndex) - value(b.NetworkCardIndex))
	})
	for _, card := range network.NetworkCards {
		info.CardInterfaces = append(info.CardInterfaces, int(value(card.MaximumNetworkInterfaces)))
		info.NetworkMbps += thousandths(value(card.BaselineBandwidthInGbps))
	}
}

func addDevices(info *instancetype.Info, t *types.InstanceTypeInfo) {
	for _, d := range value(t.GpuInfo).Gpus {
		info.GPUs = append(info.GPUs, instancetype.Device{
			Name: value(d.Name), Manufacturer: value(d.Manufacturer), Count: int(value(d.Count)),
			MemoryMiB: int(value(value(d.MemoryInfo).SizeInMiB)),
		})
	}
	for _, d := range value(t.NeuronInfo).NeuronDevices {
		info.Neurons = append(info.Neurons, instancetype.Device{
			Name: value(d.Name), Count: int(value(d.Count)),
			MemoryMiB: int(value(value(d.MemoryInfo).SizeInMiB)), Cores: int(value(value(d.CoreInfo).Count)),
		})
	}
	for _, d := range value(t.InferenceAcceleratorInfo).Accelerators {
		info.Inference = append(info.Inference, instancetype.Device{
			Name: value(d.Name), Manufacturer: value(d.Manufacturer), Count: int(value(d.Count)),
			MemoryMiB: int(value(value(d.MemoryInfo).SizeInMiB)),
		})
	}
}

func thousandths(f float64) int { return int(math.Round(f * 1000)) }
