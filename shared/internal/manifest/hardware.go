package manifest

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/resources"
)

const (
	gib       = 1 << 30
	maxVolume = 64 << 40 // the largest that EBS makes
)

func checkDisks(list strict.Field, disks []api.BlockDeviceMapping) {
	for i, disk := range disks {
		at := list.Index(i)
		if slices.ContainsFunc(disks[:i], func(d api.BlockDeviceMapping) bool { return d.DeviceName == disk.DeviceName }) {
			at.Key("deviceName").Refuse(disk.DeviceName+" is mapped twice", "give each volume its own device")
		}
		if disk.RootVolume && slices.ContainsFunc(disks[:i], func(d api.BlockDeviceMapping) bool { return d.RootVolume }) {
			at.Key("rootVolume").Refuse("is set on an earlier mapping too", "keep it on the volume that holds kubelet's data")
		}
		if ebs := at.Key("ebs"); !ebs.Key("volumeSize").Set() && !ebs.Key("snapshotID").Set() {
			ebs.Refuse("needs volumeSize or snapshotID", "add a size, such as volumeSize: 100Gi")
		}
		if disk.EBS != nil {
			checkVolume(at.Key("ebs"), disk.EBS)
			checkVolumeSize(at.Key("ebs", "volumeSize"), &disk.EBS.VolumeSize)
		}
	}
}

// checkVolume refuses what EC2 would refuse at every launch.
func checkVolume(at strict.Field, ebs *api.EBS) {
	provisioned := ebs.VolumeType == "io1" || ebs.VolumeType == "io2"
	maybeGP3 := ebs.VolumeType == "gp3" || ebs.VolumeType == "" // unset, the image decides
	if provisioned && ebs.IOPS == nil {
		at.Key("iops").Refuse("is required for "+ebs.VolumeType, "set it, or use gp3")
	}
	if ebs.IOPS != nil && !provisioned && !maybeGP3 {
		at.Key("iops").Refuse("cannot be set for "+ebs.VolumeType, "remove it, or use gp3, io1 or io2")
	}
	if ebs.Throughput != nil && !maybeGP3 {
		at.Key("throughput").Refuse("cannot be set for "+ebs.VolumeType, "remove it, or use gp3")
	}
	if ebs.KMSKeyID != "" && ebs.Encrypted != nil && !*ebs.Encrypted {
		at.Key("kmsKeyID").Refuse("cannot be set on a volume that is not encrypted", "set encrypted: true, or remove the key")
	}
	if ebs.VolumeInitializationRate != nil && !at.Key("snapshotID").Set() {
		at.Key("volumeInitializationRate").Refuse("needs snapshotID", "name the snapshot, or remove the rate")
	}
}

var bareNumber = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)

func checkVolumeSize(at strict.Field, size *api.Quantity) {
	if *size == "" {
		return
	}
	if bareNumber.MatchString(string(*size)) {
		*size += "Gi"
	}
	bytes, ok := amount(at, resources.Storage, *size)
	switch whole := (bytes + gib - 1) / gib; {
	case !ok:
	case bytes < 1e9 || bytes > maxVolume:
		at.Refuse(fmt.Sprintf("%s is out of range", *size), "write a size from 1Gi to 64Ti")
	case bytes%gib != 0:
		at.Warn(fmt.Sprintf("%s becomes %d GiB, as EC2 takes whole GiB", *size, whole), fmt.Sprintf("write %dGi to say so", whole))
	}
}

func checkInterfaces(list strict.Field, interfaces []api.NetworkInterface) {
	for i, n := range interfaces {
		for _, earlier := range interfaces[:i] {
			if earlier.NetworkCardIndex != n.NetworkCardIndex {
				continue
			}
			if earlier.DeviceIndex == n.DeviceIndex {
				list.Index(i).Refuse(fmt.Sprintf("card %d, device %d is listed twice", n.NetworkCardIndex, n.DeviceIndex), "give each interface its own pair")
				break
			}
			if earlier.InterfaceType == "efa-only" && n.InterfaceType == "efa-only" {
				list.Index(i).Refuse(fmt.Sprintf("is a second efa-only interface on card %d", n.NetworkCardIndex), "keep one on each card")
				break
			}
		}
	}
	if len(interfaces) > 0 && !slices.Contains(interfaces, api.NetworkInterface{InterfaceType: "interface"}) {
		list.Refuse("lacks the primary interface", "add {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}")
	}
}
