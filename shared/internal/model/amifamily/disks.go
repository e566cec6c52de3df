package amifamily

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	gib = 1 << 30
	// bottlerocketData is the device on which Bottlerocket keeps kubelet's data.
	bottlerocketData = "/dev/xvdb"
)

// Disks returns the class's disks: its own mappings, else its family's.
func Disks(spec *api.NodeClassSpec) []api.BlockDeviceMapping {
	if len(spec.BlockDeviceMappings) > 0 {
		return spec.BlockDeviceMappings
	}
	return defaultDisks(Of(spec))
}

// defaultDisks lists the root first, and the disk that holds kubelet's data last.
func defaultDisks(f api.AMIFamily) []api.BlockDeviceMapping {
	disk := func(device string, size api.Quantity) api.BlockDeviceMapping {
		return api.BlockDeviceMapping{DeviceName: device, EBS: &api.EBS{Encrypted: new(true), VolumeType: "gp3", VolumeSize: size}}
	}
	switch {
	case f == api.Custom:
		return nil
	case f == api.Bottlerocket:
		return []api.BlockDeviceMapping{disk("/dev/xvda", "4Gi"), disk(bottlerocketData, "20Gi")}
	case IsWindows(f):
		return []api.BlockDeviceMapping{disk("/dev/sda1", "50Gi")}
	}
	return []api.BlockDeviceMapping{disk("/dev/xvda", "20Gi")}
}

// DisksOn is Disks for one image. The family's defaults go on the image's root device, and grow to hold its snapshots.
func DisksOn(spec *api.NodeClassSpec, image *api.AMI) []api.BlockDeviceMapping {
	if len(spec.BlockDeviceMappings) > 0 {
		return spec.BlockDeviceMappings
	}
	disks := defaultDisks(Of(spec))
	for i := range disks {
		disk := &disks[i]
		if i == 0 {
			disk.DeviceName = cmp.Or(image.RootDeviceName, disk.DeviceName)
		}
		if own := volumeOn(image, disk.DeviceName).SizeGiB; own > VolumeGiB(disk.EBS.VolumeSize) {
			disk.EBS.VolumeSize = api.Quantity(fmt.Sprint(own, "Gi"))
		}
	}
	return disks
}

// DataBytes returns the size of the volume that holds kubelet's data. Where neither the class nor the image says, it is the family's default.
func DataBytes(spec *api.NodeClassSpec, image *api.AMI) int64 {
	disks := DisksOn(spec, image)
	device := dataDevice(spec, disks, image)
	var mapped int64
	if i := slices.IndexFunc(disks, on(device)); i >= 0 && disks[i].EBS != nil {
		mapped = volumeBytes(disks[i].EBS.VolumeSize)
	}
	fallback := int64(20 * gib)
	if IsWindows(Of(spec)) {
		fallback = 50 * gib
	}
	return cmp.Or(mapped, int64(volumeOn(image, device).SizeGiB)*gib, fallback)
}

func dataDevice(spec *api.NodeClassSpec, disks []api.BlockDeviceMapping, image *api.AMI) string {
	marked := slices.IndexFunc(disks, func(m api.BlockDeviceMapping) bool { return m.RootVolume })
	switch {
	case marked >= 0 && disks[marked].DeviceName != MisplacedRoot(spec, image):
		return disks[marked].DeviceName
	case Runs(spec, image) == api.Bottlerocket:
		return bottlerocketData
	case image.RootDeviceName != "":
		return image.RootDeviceName
	case Of(spec) != api.Custom:
		return defaultDisks(Of(spec))[0].DeviceName
	case len(disks) > 0:
		return disks[len(disks)-1].DeviceName
	}
	return ""
}

// MisplacedRoot returns the device of a mapping that is meant for the image's root and misses it, or "".
// EC2 attaches such a mapping as a second disk, which nothing mounts.
func MisplacedRoot(spec *api.NodeClassSpec, image *api.AMI) string {
	for _, device := range []string{"/dev/xvda", "/dev/sda1", "/dev/sda"} {
		mapped := slices.ContainsFunc(spec.BlockDeviceMappings, on(device))
		if mapped && image.RootDeviceName != "" && device != image.RootDeviceName {
			return device
		}
	}
	return ""
}

// DiskRefusal says why EC2 would refuse the disks with the image, and the way out. It returns "" if nothing is known against them.
func DiskRefusal(disks []api.BlockDeviceMapping, image *api.AMI) string {
	for _, m := range disks {
		ebs, own := cmp.Or(m.EBS, &api.EBS{}), volumeOn(image, m.DeviceName)
		size, kind := VolumeGiB(ebs.VolumeSize), cmp.Or(ebs.VolumeType, own.VolumeType, "gp2")
		switch {
		case m.DeviceName == "" || strings.Contains(m.DeviceName, "nvme"):
			return fmt.Sprintf("EC2 takes no device named %q; set deviceName to the image's root, %s, or to one such as /dev/sdf",
				m.DeviceName, image.RootDeviceName)
		case size > 0 && size < own.SizeGiB && ebs.SnapshotID == "":
			return fmt.Sprintf("%s is %dGi, and the snapshot of image %s needs %dGi; raise its volumeSize", m.DeviceName, size, image.ID, own.SizeGiB)
		case m.DeviceName == image.RootDeviceName && (kind == "st1" || kind == "sc1"):
			return fmt.Sprintf("%s is the root, and no machine boots from %s; use gp3", m.DeviceName, kind)
		case image.RootDeviceName == "": // the image's volume types are not known
		case kind != "gp3" && (ebs.Throughput != nil || ebs.IOPS != nil && kind != "io1" && kind != "io2"):
			return fmt.Sprintf("%s would be %s, which takes no such iops or throughput; set volumeType: gp3", m.DeviceName, kind)
		}
	}
	return ""
}

func on(device string) func(api.BlockDeviceMapping) bool {
	return func(m api.BlockDeviceMapping) bool { return m.DeviceName == device }
}

// volumeOn returns the image's volume on a device, or the zero value.
func volumeOn(image *api.AMI, device string) api.Volume {
	if i := slices.IndexFunc(image.Volumes, func(v api.Volume) bool { return v.DeviceName == device }); i >= 0 {
		return image.Volumes[i]
	}
	return api.Volume{}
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
