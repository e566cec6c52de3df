package amifamily

import (
	"cmp"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// RAID0 is the instance store policy that gives kubelet the local disks.
const RAID0 = "RAID0"

// EFAOnly is the type of a network interface that carries no IP traffic.
const EFAOnly = "efa-only"

const gib = 1 << 30

// Disks returns the class's disks: its own mappings, else its family's.
func Disks(spec *api.NodeClassSpec) []api.BlockDeviceMapping {
	if len(spec.BlockDeviceMappings) > 0 {
		return spec.BlockDeviceMappings
	}
	return defaultDisks(Of(spec))
}

// defaultDisks lists the disk that holds kubelet's data last.
func defaultDisks(f api.AMIFamily) []api.BlockDeviceMapping {
	disk := func(device string, size api.Quantity) api.BlockDeviceMapping {
		return api.BlockDeviceMapping{DeviceName: device, EBS: &api.EBS{Encrypted: new(true), VolumeType: "gp3", VolumeSize: size}}
	}
	switch {
	case f == api.Custom:
		return nil
	case f == api.Bottlerocket:
		return []api.BlockDeviceMapping{disk("/dev/xvda", "4Gi"), disk("/dev/xvdb", "20Gi")}
	case IsWindows(f):
		return []api.BlockDeviceMapping{disk("/dev/sda1", "50Gi")}
	}
	return []api.BlockDeviceMapping{disk("/dev/xvda", "20Gi")}
}

// DataBytes returns the size of the volume that holds kubelet's data. Where the
// class does not say, as with a snapshot, it is the family's default.
func DataBytes(spec *api.NodeClassSpec) int64 {
	defaults := defaultDisks(Of(spec))
	var root, data int64
	for _, m := range spec.BlockDeviceMappings {
		if m.RootVolume {
			root = mappedBytes(m)
		}
		// Custom has no known data device, so its last mapping counts.
		if defaults == nil || m.DeviceName == defaults[len(defaults)-1].DeviceName {
			data = mappedBytes(m)
		}
	}
	if defaults == nil {
		return cmp.Or(root, data, 20*gib)
	}
	return cmp.Or(root, data, mappedBytes(defaults[len(defaults)-1]))
}

func mappedBytes(m api.BlockDeviceMapping) int64 {
	if m.EBS == nil {
		return 0
	}
	return volumeBytes(m.EBS.VolumeSize)
}

func volumeBytes(size api.Quantity) int64 {
	if strings.Trim(string(size), "0123456789.") == "" {
		size += "Gi"
	}
	bytes, _ := resources.Storage.Parse(size) // unset, or refused by the manifest reader
	return bytes
}

// VolumeGiB returns a validated size as EC2 gets it, or zero if it is unset.
func VolumeGiB(size api.Quantity) int32 { return int32((volumeBytes(size) + gib - 1) / gib) }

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
