// Package userdata writes the boot data of each image family, merged with the user's.
package userdata

// Cluster holds what a machine needs to join an EKS cluster. Classes store it when they resolve.
type Cluster struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	// CA is the base64 certificate authority.
	CA string `json:"ca"`
	// Version is Kubernetes' major and minor, such as 1.35.
	Version     string `json:"version"`
	ServiceCIDR string `json:"serviceCIDR"`
	IPv6        bool   `json:"ipv6,omitempty"`
}
