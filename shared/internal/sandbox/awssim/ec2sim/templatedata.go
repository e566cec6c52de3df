package ec2sim

import (
	"encoding/base64"
	"reflect"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const maxUserData = 16384

// templateData is a template version's content, as it is sent and echoed. It never changes once stored.
type templateData struct {
	ImageID, InstanceType, KeyName, UserData, InstanceInitiatedShutdownBehavior string
	EbsOptimized, DisableAPITermination, DisableAPIStop                         *bool

	IamInstanceProfile *profileReference
	SecurityGroupIDs   []string           `query:"SecurityGroupId" xml:"securityGroupIdSet"`
	BlockDevices       []blockDevice      `query:"BlockDeviceMapping" xml:"blockDeviceMappingSet"`
	NetworkInterfaces  []networkInterface `query:"NetworkInterface" xml:"networkInterfaceSet"`
	TagSpecifications  []tagSpecification `query:"TagSpecification" xml:"tagSpecificationSet"`
	Placement          *placement
	MetadataOptions    *metadataOptions

	Monitoring, EnclaveOptions *struct{ Enabled *bool }
	HibernationOptions         *struct{ Configured *bool }
	CreditSpecification        *struct{ CPUCredits string }
	CPUOptions                 *struct {
		CoreCount, ThreadsPerCore       *int
		AmdSevSnp, NestedVirtualization string
	}
	InstanceMarketOptions *struct {
		MarketType  string
		SpotOptions *struct{ MaxPrice, SpotInstanceType, InstanceInterruptionBehavior string }
	}
	CapacityReservationSpecification *struct {
		CapacityReservationPreference string
		CapacityReservationTarget     *struct{ CapacityReservationID string }
	}
	PrivateDNSNameOptions *struct {
		HostnameType                                                  string
		EnableResourceNameDNSARecord, EnableResourceNameDNSAAAARecord *bool
	}
}

type profileReference struct{ ARN, Name string }

type placement struct {
	AvailabilityZone, GroupName, GroupID, Tenancy string
	PartitionNumber                               *int
}

type metadataOptions struct {
	HTTPTokens, HTTPEndpoint, HTTPProtocolIPv6, InstanceMetadataTags string
	HTTPPutResponseHopLimit                                          *int
}

type blockDevice struct {
	DeviceName, VirtualName string
	NoDevice                *string
	Ebs                     *ebs
}

type ebs struct {
	VolumeType, KmsKeyID, SnapshotID                       string
	VolumeSize, Iops, Throughput, VolumeInitializationRate *int
	Encrypted, DeleteOnTermination                         *bool
}

type networkInterface struct {
	Description, InterfaceType, SubnetID                       string
	DeviceIndex, NetworkCardIndex, EnaQueueCount               *int
	IPv4PrefixCount, IPv6PrefixCount                           *int
	IPv6AddressCount, SecondaryPrivateIPAddressCount           *int
	AssociatePublicIPAddress, DeleteOnTermination, PrimaryIPv6 *bool
	ConnectionTrackingSpecification                            *struct{ TCPEstablishedTimeout, UDPStreamTimeout, UDPTimeout *int }

	Groups []string `query:"SecurityGroupId" xml:"-"`
	// GroupSet echoes Groups: this one list has items named groupId.
	GroupSet wire.RawXML `query:"-"`
}

// prepare checks the little that EC2 checks when a template is made, and returns the tags by resource type.
func (d *templateData) prepare() (map[string]Tags, error) {
	if d == nil {
		return nil, missing("LaunchTemplateData")
	}
	text, err := base64.StdEncoding.DecodeString(d.UserData)
	if err != nil {
		return nil, wire.Errorf("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.")
	}
	if len(text) > maxUserData {
		return nil, wire.Errorf("InvalidUserData.Malformed", "User data is limited to %d bytes.", maxUserData)
	}
	d.NetworkInterfaces = slices.Clone(d.NetworkInterfaces)
	for i, nic := range d.NetworkInterfaces {
		d.NetworkInterfaces[i].GroupSet = wire.Elements("groupId", nic.Groups)
	}
	return readTagSpecifications(d.TagSpecifications, "instance", "volume", "network-interface", "spot-instances-request")
}

// inherit fills the members that d leaves out from source.
func (d *templateData) inherit(source *templateData) {
	to, from := reflect.ValueOf(d).Elem(), reflect.ValueOf(source).Elem()
	for i := range to.NumField() {
		if to.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
}

func (d *templateData) groupIDs() []string {
	ids := slices.Clone(d.SecurityGroupIDs)
	for _, nic := range d.NetworkInterfaces {
		ids = append(ids, nic.Groups...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (d *templateData) snapshotIDs() (ids []string) {
	for _, device := range d.BlockDevices {
		if id := valueOf(device.Ebs).SnapshotID; id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// valueOf returns what p points to, or the zero value.
func valueOf[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
