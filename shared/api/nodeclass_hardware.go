package api

// MetadataOptions configures the instance metadata service. The defaults are
// enabled, no IPv6, one hop, and tokens required.
type MetadataOptions struct {
	HTTPEndpoint            string `json:"httpEndpoint,omitempty"`
	HTTPProtocolIPv6        string `json:"httpProtocolIPv6,omitempty"`
	HTTPPutResponseHopLimit *int32 `json:"httpPutResponseHopLimit,omitempty"`
	HTTPTokens              string `json:"httpTokens,omitempty"`
}

// BlockDeviceMapping attaches one volume. Any mapping replaces all of the family's defaults.
type BlockDeviceMapping struct {
	DeviceName string `json:"deviceName,omitempty"`
	// RootVolume marks the volume that holds kubelet's data.
	RootVolume bool `json:"rootVolume,omitempty"`
	EBS        *EBS `json:"ebs,omitempty"`
}

// EBS describes a volume.
type EBS struct {
	DeleteOnTermination *bool `json:"deleteOnTermination,omitempty"`
	// Encrypted defaults to true.
	Encrypted  *bool  `json:"encrypted,omitempty"`
	IOPS       *int32 `json:"iops,omitempty"`
	Throughput *int32 `json:"throughput,omitempty"`
	KMSKeyID   string `json:"kmsKeyID,omitempty"`
	SnapshotID string `json:"snapshotID,omitempty"`
	VolumeType string `json:"volumeType,omitempty"`
	// VolumeSize is rounded up to whole GiB. A bare number is GiB.
	VolumeSize               Quantity `json:"volumeSize,omitempty"`
	VolumeInitializationRate *int32   `json:"volumeInitializationRate,omitempty"`
}

// NetworkInterface attaches one interface.
type NetworkInterface struct {
	NetworkCardIndex int32 `json:"networkCardIndex"`
	DeviceIndex      int32 `json:"deviceIndex"`
	// InterfaceType is interface or efa-only.
	InterfaceType string `json:"interfaceType"`
}

// ConnectionTracking sets the idle timeouts of tracked connections, in seconds.
type ConnectionTracking struct {
	TCPEstablishedTimeout *int32 `json:"tcpEstablishedTimeout,omitempty"`
	UDPStreamTimeout      *int32 `json:"udpStreamTimeout,omitempty"`
	UDPTimeout            *int32 `json:"udpTimeout,omitempty"`
}

// PodNetworking says how the cluster's VPC CNI is set up, which decides each instance type's pod limit.
type PodNetworking struct {
	// PrefixDelegation matches the CNI's ENABLE_PREFIX_DELEGATION.
	PrefixDelegation bool `json:"prefixDelegation,omitempty"`
	// ReservedENIs counts the interfaces that give pods no addresses: one for custom networking, and one for security groups for pods.
	ReservedENIs int32 `json:"reservedENIs,omitempty"`
}

// CPUOptions configures the processor.
type CPUOptions struct {
	// NestedVirtualization is enabled or disabled.
	NestedVirtualization string `json:"nestedVirtualization,omitempty"`
}
