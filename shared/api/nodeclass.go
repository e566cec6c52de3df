package api

// EC2NodeClass says how a machine is built: image, network, identity, disks and boot data.
type EC2NodeClass struct {
	TypeMeta
	Metadata ObjectMeta      `json:"metadata"`
	Spec     NodeClassSpec   `json:"spec"`
	Status   NodeClassStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (c *EC2NodeClass) Ref() Ref { return Ref{KindNodeClass, c.Metadata.Name} }

// AMIFamily selects the boot data and the default disks.
type AMIFamily string

// The families.
const (
	AL2          AMIFamily = "AL2"
	AL2023       AMIFamily = "AL2023"
	Bottlerocket AMIFamily = "Bottlerocket"
	Custom       AMIFamily = "Custom"
	Windows2019  AMIFamily = "Windows2019"
	Windows2022  AMIFamily = "Windows2022"
	Windows2025  AMIFamily = "Windows2025"
)

// NodeClassSpec is Karpenter's, plus LaunchTemplate, AMIMinimumAge and PodNetworking.
type NodeClassSpec struct {
	SubnetSelectorTerms              []SubnetSelectorTerm        `json:"subnetSelectorTerms,omitempty"`
	SecurityGroupSelectorTerms       []SecurityGroupSelectorTerm `json:"securityGroupSelectorTerms,omitempty"`
	AMISelectorTerms                 []AMISelectorTerm           `json:"amiSelectorTerms,omitempty"`
	CapacityReservationSelectorTerms []ReservationSelectorTerm   `json:"capacityReservationSelectorTerms,omitempty"`
	PlacementGroupSelector           *PlacementGroupSelector     `json:"placementGroupSelector,omitempty"`
	// AMIFamily defaults to the family of the alias.
	AMIFamily AMIFamily `json:"amiFamily,omitempty"`
	// AMIMinimumAge holds back images that are younger than this.
	AMIMinimumAge Duration `json:"amiMinimumAge,omitempty"`
	// LaunchTemplate names an existing template, which is used as it is and never deleted.
	LaunchTemplate string `json:"launchTemplate,omitempty"`
	// Role is an IAM role for which Fleetwright manages an instance profile.
	Role string `json:"role,omitempty"`
	// InstanceProfile is an existing profile, used instead of Role.
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// Tags go on everything that a launch creates. Edits are applied in place.
	Tags     map[string]string `json:"tags,omitempty"`
	UserData string            `json:"userData,omitempty"`
	// Context is passed to CreateFleet.
	Context                  string `json:"context,omitempty"`
	AssociatePublicIPAddress *bool  `json:"associatePublicIPAddress,omitempty"`
	DetailedMonitoring       bool   `json:"detailedMonitoring,omitempty"`
	IPPrefixCount            *int32 `json:"ipPrefixCount,omitempty"`
	// InstanceStorePolicy is RAID0 or unset.
	InstanceStorePolicy string               `json:"instanceStorePolicy,omitempty"`
	MetadataOptions     MetadataOptions      `json:"metadataOptions,omitzero"`
	BlockDeviceMappings []BlockDeviceMapping `json:"blockDeviceMappings,omitempty"`
	NetworkInterfaces   []NetworkInterface   `json:"networkInterfaces,omitempty"`
	ConnectionTracking  *ConnectionTracking  `json:"connectionTracking,omitempty"`
	CPUOptions          CPUOptions           `json:"cpuOptions,omitzero"`
	Kubelet             Kubelet              `json:"kubelet,omitzero"`
	PodNetworking       PodNetworking        `json:"podNetworking,omitzero"`
}

// SubnetSelectorTerm selects subnets. Terms are ORed, and the fields of one are ANDed.
type SubnetSelectorTerm struct {
	Tags map[string]string `json:"tags,omitempty"`
	ID   string            `json:"id,omitempty"`
}

// SecurityGroupSelectorTerm selects security groups.
type SecurityGroupSelectorTerm struct {
	Tags map[string]string `json:"tags,omitempty"`
	ID   string            `json:"id,omitempty"`
	Name string            `json:"name,omitempty"`
}

// AMISelectorTerm selects images.
type AMISelectorTerm struct {
	// Alias is family@version, such as al2023@latest.
	Alias        string            `json:"alias,omitempty"`
	Tags         map[string]string `json:"tags,omitempty"`
	ID           string            `json:"id,omitempty"`
	Name         string            `json:"name,omitempty"`
	Owner        string            `json:"owner,omitempty"`
	SSMParameter string            `json:"ssmParameter,omitempty"`
}

// ReservationSelectorTerm selects capacity reservations and Capacity Blocks.
type ReservationSelectorTerm struct {
	Tags    map[string]string `json:"tags,omitempty"`
	ID      string            `json:"id,omitempty"`
	OwnerID string            `json:"ownerID,omitempty"`
	// InstanceMatchCriteria is open or targeted.
	InstanceMatchCriteria string `json:"instanceMatchCriteria,omitempty"`
}

// PlacementGroupSelector names one placement group, by name or by id.
type PlacementGroupSelector struct {
	Name string `json:"name,omitempty"`
	ID   string `json:"id,omitempty"`
}
