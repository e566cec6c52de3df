package api

import "time"

// NodeClassStatus is what a class resolves to. Launches read nothing else.
type NodeClassStatus struct {
	Subnets              []Subnet        `json:"subnets,omitempty"`
	SecurityGroups       []SecurityGroup `json:"securityGroups,omitempty"`
	AMIs                 []AMI           `json:"amis,omitempty"`
	CapacityReservations []Reservation   `json:"capacityReservations,omitempty"`
	PlacementGroup       *PlacementGroup `json:"placementGroup,omitempty"`
	InstanceProfile      string          `json:"instanceProfile,omitempty"`
	// LaunchTemplate pins the version of the template that the spec names.
	LaunchTemplate *LaunchTemplate `json:"launchTemplate,omitempty"`
	Conditions     Conditions      `json:"conditions,omitempty"`
}

// Subnet is a resolved subnet. A status lists those with most free addresses first.
type Subnet struct {
	ID     string `json:"id"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID"`
	// MapPublicIPOnLaunch is set if machines get a public address there, unless the class says otherwise.
	MapPublicIPOnLaunch bool `json:"mapPublicIPOnLaunch,omitempty"`
}

// SecurityGroup is a resolved security group.
type SecurityGroup struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
}

// AMI is a resolved image. An instance type takes the first whose requirements it meets.
type AMI struct {
	ID           string        `json:"id"`
	Name         string        `json:"name,omitempty"`
	Deprecated   bool          `json:"deprecated,omitempty"`
	Requirements []Requirement `json:"requirements"`
	// Platform is windows, or empty for Linux.
	Platform string `json:"platform,omitempty"`
	// License is set if AWS charges for the image's operating system.
	License License `json:"license,omitempty"`
	// RootDeviceName is the one of Volumes that the image boots from.
	RootDeviceName string `json:"rootDeviceName,omitempty"`
	// Volumes are those that a machine gets before the class's blockDeviceMappings are applied.
	Volumes []Volume `json:"volumes,omitempty"`
}

// License is an operating system that AWS charges for by the hour.
type License string

// The licenses.
const (
	WindowsLicense License = "windows"
	RHELLicense    License = "rhel"
)

// Volume is one of an image's EBS volumes.
type Volume struct {
	DeviceName string `json:"deviceName"`
	SizeGiB    int32  `json:"sizeGiB,omitempty"`
	VolumeType string `json:"volumeType,omitempty"`
}

// Reservation is a resolved capacity reservation.
type Reservation struct {
	ID                    string    `json:"id"`
	AvailabilityZone      string    `json:"availabilityZone"`
	InstanceType          string    `json:"instanceType"`
	InstanceMatchCriteria string    `json:"instanceMatchCriteria"`
	OwnerID               string    `json:"ownerID"`
	EndTime               time.Time `json:"endTime,omitzero"`
	// ReservationType is default or capacity-block.
	ReservationType string `json:"reservationType"`
	Interruptible   bool   `json:"interruptible,omitempty"`
	// State is active or expiring.
	State string `json:"state"`
	// AvailableInstanceCount is as of the last time that the class resolved.
	AvailableInstanceCount int `json:"availableInstanceCount"`
}

// PlacementGroup is a resolved placement group.
type PlacementGroup struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Strategy is cluster, partition or spread.
	Strategy       string `json:"strategy"`
	PartitionCount int    `json:"partitionCount,omitempty"`
}

// LaunchTemplate is one version of an existing launch template.
type LaunchTemplate struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version int64  `json:"version"`
}
