// Package launchtemplate decides the content and the name of launch templates.
package launchtemplate

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// Template is a launch template, ready to create. Launches store it, so its JSON is a stored format.
type Template struct {
	// Name hashes everything else, with the deployment's and the class's names.
	Name string `json:"name"`
	// Tags go on the template itself. A fleet call carries its machines' tags.
	Tags  tags.Set `json:"tags"`
	Image string   `json:"image"`
	// UserData is not yet base64-encoded.
	UserData           string              `json:"userData,omitempty"`
	InstanceProfile    string              `json:"instanceProfile"`
	DetailedMonitoring bool                `json:"detailedMonitoring,omitempty"`
	Metadata           api.MetadataOptions `json:"metadata"`
	Disks              []Disk              `json:"disks,omitempty"`
	Interfaces         []Interface         `json:"interfaces"`
	// NestedVirtualization is enabled, disabled or unset.
	NestedVirtualization string    `json:"nestedVirtualization,omitempty"`
	Placement            Placement `json:"placement,omitzero"`
	// Reservation is the only one that the template may use. Without it, it uses none.
	Reservation string `json:"reservation,omitempty"`
	// Market is set for Capacity Blocks and interruptible reservations alone.
	Market compute.Market `json:"market,omitempty"`
}

// Disk is one EBS volume. SizeGiB, zero for a snapshot's own size, stands in for VolumeSize.
type Disk struct {
	Device  string  `json:"device"`
	SizeGiB int32   `json:"sizeGiB,omitempty"`
	EBS     api.EBS `json:"ebs"`
}

// Interface is one network interface.
type Interface struct {
	Card   int32 `json:"card,omitempty"`
	Device int32 `json:"device,omitempty"`
	// Type is efa, efa-only, or empty for a plain interface.
	Type           string   `json:"type,omitempty"`
	SecurityGroups []string `json:"securityGroups"`
	PublicIP       *bool    `json:"publicIP,omitempty"`
	IPv4Prefixes   *int32   `json:"ipv4Prefixes,omitempty"`
	IPv6Prefixes   *int32   `json:"ipv6Prefixes,omitempty"`
	// PrimaryIPv6 adds one IPv6 address and makes it primary.
	PrimaryIPv6        bool                    `json:"primaryIPv6,omitempty"`
	ConnectionTracking *api.ConnectionTracking `json:"connectionTracking,omitempty"`
}

// Placement says where machines go.
type Placement struct {
	Dedicated bool   `json:"dedicated,omitempty"`
	GroupID   string `json:"groupID,omitempty"`
	// Partition counts from 1. Zero lets EC2 choose.
	Partition int32 `json:"partition,omitempty"`
}
