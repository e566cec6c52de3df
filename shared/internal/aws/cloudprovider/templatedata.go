package cloudprovider

import (
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/launchtemplate"
)

func templateData(t launchtemplate.Template) *types.RequestLaunchTemplateData {
	data := &types.RequestLaunchTemplateData{
		ImageId:    optional(t.Image),
		UserData:   optional(base64.StdEncoding.EncodeToString([]byte(t.UserData))),
		Monitoring: &types.LaunchTemplatesMonitoringRequest{Enabled: &t.DetailedMonitoring},
		MetadataOptions: &types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint:            types.LaunchTemplateInstanceMetadataEndpointState(t.Metadata.HTTPEndpoint),
			HttpProtocolIpv6:        types.LaunchTemplateInstanceMetadataProtocolIpv6(t.Metadata.HTTPProtocolIPv6),
			HttpPutResponseHopLimit: t.Metadata.HTTPPutResponseHopLimit,
			HttpTokens:              types.LaunchTemplateHttpTokensState(t.Metadata.HTTPTokens),
			// An account's default could enable this, and EC2 would then refuse our tag keys for their slashes.
			InstanceMetadataTags: types.LaunchTemplateInstanceMetadataTagsStateDisabled,
		},
		CapacityReservationSpecification: reservationOf(t.Reservation),
		Placement:                        placementOf(t.Placement),
	}
	if t.InstanceProfile != "" {
		data.IamInstanceProfile = &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &t.InstanceProfile}
	}
	if t.NestedVirtualization != "" {
		data.CpuOptions = &types.LaunchTemplateCpuOptionsRequest{NestedVirtualization: types.NestedVirtualizationSpecification(t.NestedVirtualization)}
	}
	switch t.Market {
	case compute.MarketCapacityBlock:
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeCapacityBlock}
	case compute.MarketInterruptible:
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeInterruptibleCapacityReservation}
	}
	for _, disk := range t.Disks {
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, diskOf(disk))
	}
	for _, nic := range t.Interfaces {
		data.NetworkInterfaces = append(data.NetworkInterfaces, interfaceOf(nic))
	}
	return data
}

// reservationOf keeps other launches out of open reservations, which a class may be counting on.
func reservationOf(id string) *types.LaunchTemplateCapacityReservationSpecificationRequest {
	if id == "" {
		return &types.LaunchTemplateCapacityReservationSpecificationRequest{CapacityReservationPreference: types.CapacityReservationPreferenceNone}
	}
	return &types.LaunchTemplateCapacityReservationSpecificationRequest{
		CapacityReservationPreference: types.CapacityReservationPreferenceCapacityReservationsOnly,
		CapacityReservationTarget:     &types.CapacityReservationTarget{CapacityReservationId: &id},
	}
}

func placementOf(p launchtemplate.Placement) *types.LaunchTemplatePlacementRequest {
	if p == (launchtemplate.Placement{}) {
		return nil
	}
	placement := &types.LaunchTemplatePlacementRequest{GroupId: optional(p.GroupID), PartitionNumber: optional(p.Partition)}
	if p.Dedicated {
		placement.Tenancy = types.TenancyDedicated
	}
	return placement
}

func diskOf(d launchtemplate.Disk) types.LaunchTemplateBlockDeviceMappingRequest {
	return types.LaunchTemplateBlockDeviceMappingRequest{
		DeviceName: optional(d.Device),
		Ebs: optional(types.LaunchTemplateEbsBlockDeviceRequest{
			DeleteOnTermination:      d.EBS.DeleteOnTermination,
			Encrypted:                d.EBS.Encrypted,
			Iops:                     d.EBS.IOPS,
			Throughput:               d.EBS.Throughput,
			KmsKeyId:                 optional(d.EBS.KMSKeyID),
			SnapshotId:               optional(d.EBS.SnapshotID),
			VolumeType:               types.VolumeType(d.EBS.VolumeType),
			VolumeSize:               optional(d.SizeGiB),
			VolumeInitializationRate: d.EBS.VolumeInitializationRate,
		}),
	}
}

func interfaceOf(nic launchtemplate.Interface) types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
	request := types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
		NetworkCardIndex:         optional(nic.Card),
		DeviceIndex:              &nic.Device,
		InterfaceType:            optional(nic.Type),
		Groups:                   nic.SecurityGroups,
		AssociatePublicIpAddress: nic.PublicIP,
		Ipv4PrefixCount:          nic.IPv4Prefixes,
		Ipv6PrefixCount:          nic.IPv6Prefixes,
		DeleteOnTermination:      new(true),
	}
	if nic.PrimaryIPv6 {
		request.PrimaryIpv6, request.Ipv6AddressCount = new(true), new(int32(1))
	}
	if tracking := nic.ConnectionTracking; tracking != nil {
		request.ConnectionTrackingSpecification = &types.ConnectionTrackingSpecificationRequest{
			TcpEstablishedTimeout: tracking.TCPEstablishedTimeout,
			UdpStreamTimeout:      tracking.UDPStreamTimeout,
			UdpTimeout:            tracking.UDPTimeout,
		}
	}
	return request
}
