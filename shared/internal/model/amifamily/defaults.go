package amifamily

import (
	"cmp"

	"github.com/fleetwright/fleetwright/shared/api"
)

// RAID0 is the instance store policy that gives kubelet the local disks.
const RAID0 = "RAID0"

// EFAOnly is the type of a network interface that carries no IP traffic.
const EFAOnly = "efa-only"

// Metadata returns the class's metadata options with their defaults filled in.
func Metadata(spec *api.NodeClassSpec) api.MetadataOptions {
	m := spec.MetadataOptions
	return api.MetadataOptions{
		HTTPEndpoint:            cmp.Or(m.HTTPEndpoint, "enabled"),
		HTTPProtocolIPv6:        cmp.Or(m.HTTPProtocolIPv6, "disabled"),
		HTTPPutResponseHopLimit: cmp.Or(m.HTTPPutResponseHopLimit, new(int32(1))),
		HTTPTokens:              cmp.Or(m.HTTPTokens, "required"),
	}
}

// EFAOnlyInterfaces counts the class's efa-only interfaces: all, and those on
// the first network card, which take a place that pods' addresses would have had.
func EFAOnlyInterfaces(spec *api.NodeClassSpec) (all, onFirstCard int) {
	for _, nic := range spec.NetworkInterfaces {
		if nic.InterfaceType == EFAOnly {
			all++
			if nic.NetworkCardIndex == 0 {
				onFirstCard++
			}
		}
	}
	return all, onFirstCard
}
