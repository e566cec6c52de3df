package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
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
			size := checkVolumeSize(at.Key("ebs", "volumeSize"), &disk.EBS.VolumeSize)
			checkVolumeLimits(at.Key("ebs"), disk.EBS, size)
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

// checkVolumeSize returns the size in GiB, or 0 if it is unset or refused.
func checkVolumeSize(at strict.Field, size *api.Quantity) int64 {
	if *size == "" {
		return 0
	}
	if bareNumber.MatchString(string(*size)) {
		*size += "Gi"
	}
	bytes, ok := amount(at, resources.Storage, *size)
	whole := (bytes + gib - 1) / gib
	switch {
	case !ok:
		return 0
	case bytes < 1e9 || bytes > maxVolume:
		at.Refuse(fmt.Sprintf("%s is out of range", *size), "write a size from 1Gi to 64Ti")
		return 0
	case bytes%gib != 0:
		at.Warn(fmt.Sprintf("%s becomes %d GiB, as EC2 takes whole GiB", *size, whole), fmt.Sprintf("write %dGi to say so", whole))
	}
	return whole
}

const (
	gp3IOPS    = 3000 // at any size
	iopsPerMiB = 4    // that gp3's throughput needs
)

// volumeLimits holds what EBS documents for each type. With no type, the image decides, so the widest apply.
var volumeLimits = map[string]struct{ minGiB, maxGiB, minIOPS, maxIOPS, iopsPerGiB int64 }{
	"":         {1, 65536, 100, 256_000, 0},
	"gp3":      {1, 65536, gp3IOPS, 80_000, 500},
	"io1":      {4, 16384, 100, 64_000, 50},
	"io2":      {4, 65536, 100, 256_000, 1000},
	"gp2":      {minGiB: 1, maxGiB: 16384},
	"st1":      {minGiB: 125, maxGiB: 16384},
	"sc1":      {minGiB: 125, maxGiB: 16384},
	"standard": {minGiB: 1, maxGiB: 1024},
}

// checkVolumeLimits takes a size in GiB, which is 0 if it is not known.
func checkVolumeLimits(at strict.Field, ebs *api.EBS, size int64) {
	limit, known := volumeLimits[ebs.VolumeType]
	if !known {
		return
	}
	kind, gp3 := cmp.Or(ebs.VolumeType, "any volume"), ebs.VolumeType == "gp3"
	if size > 0 && (size < limit.minGiB || size > limit.maxGiB) {
		at.Key("volumeSize").Refuse(fmt.Sprintf("%d GiB is out of range for %s", size, kind),
			fmt.Sprintf("write a size from %dGi to %dGi, or use another type", limit.minGiB, limit.maxGiB))
		return
	}
	switch iops := int64(*cmp.Or(ebs.IOPS, new(int32(gp3IOPS)))); {
	case limit.maxIOPS == 0, ebs.IOPS == nil && !gp3:
	case iops < limit.minIOPS || iops > limit.maxIOPS:
		at.Key("iops").Refuse(fmt.Sprintf("%d is out of range for %s", iops, kind), fmt.Sprintf("write a number from %d to %d", limit.minIOPS, limit.maxIOPS))
	case size > 0 && limit.iopsPerGiB > 0 && iops > max(limit.minIOPS, size*limit.iopsPerGiB):
		at.Key("iops").Refuse(fmt.Sprintf("%d is too many for %d GiB: %s gives %d a GiB", iops, size, kind, limit.iopsPerGiB),
			fmt.Sprintf("lower it, or raise volumeSize to %dGi", (iops+limit.iopsPerGiB-1)/limit.iopsPerGiB))
	case gp3 && ebs.Throughput != nil && int64(*ebs.Throughput)*iopsPerMiB > iops:
		at.Key("throughput").Refuse(fmt.Sprintf("%d MiB/s is too much for %d IOPS", *ebs.Throughput, iops),
			fmt.Sprintf("lower it, or raise iops to %d", *ebs.Throughput*iopsPerMiB))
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
