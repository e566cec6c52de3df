package amifamily

import (
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func imageWithRoot(device string, size int32, kind string) *api.AMI {
	return &api.AMI{ID: "ami-1", RootDeviceName: device, Volumes: []api.Volume{{DeviceName: device, SizeGiB: size, VolumeType: kind}}}
}

func TestStorageFollowsTheImagesRootDevice(t *testing.T) {
	type disks = []api.BlockDeviceMapping
	disk := func(device string, size api.Quantity, root bool) api.BlockDeviceMapping {
		return api.BlockDeviceMapping{DeviceName: device, RootVolume: root, EBS: &api.EBS{VolumeSize: size}}
	}
	ubuntu := imageWithRoot("/dev/sda1", 8, "gp3")
	bottlerocket := imageWithRoot("/dev/xvda", 2, "gp2")
	bottlerocket.Name, bottlerocket.Volumes = "bottlerocket-aws-k8s", append(bottlerocket.Volumes, api.Volume{DeviceName: "/dev/xvdb", SizeGiB: 18})
	for name, tt := range map[string]struct {
		family api.AMIFamily
		disks  disks
		image  *api.AMI
		want   int64
	}{
		"the image's own":              {api.Custom, nil, ubuntu, 8},
		"a mapping that misses it":     {api.Custom, disks{disk("/dev/xvda", "200Gi", true)}, ubuntu, 8},
		"not the last mapping":         {api.Custom, disks{disk("/dev/sda1", "200Gi", false), disk("/dev/sdf", "10Gi", false)}, ubuntu, 200},
		"not the family's device":      {api.AL2, disks{disk("/dev/sda1", "200Gi", false)}, ubuntu, 200},
		"a second disk that is marked": {api.Custom, disks{disk("/dev/sdf", "70Gi", true)}, ubuntu, 70},
		"the default moves to it":      {api.AL2, nil, ubuntu, 20},
		"the default grows":            {api.AL2023, nil, imageWithRoot("/dev/xvda", 75, "gp3"), 75},
		"Bottlerocket under Custom":    {api.Custom, nil, bottlerocket, 18},
	} {
		if got := DataBytes(&api.NodeClassSpec{AMIFamily: tt.family, BlockDeviceMappings: tt.disks}, tt.image); got != tt.want*gib {
			t.Errorf("%s: got %d GiB, want %d", name, got/gib, tt.want)
		}
	}
}

func TestDiskRefusal(t *testing.T) {
	for _, tt := range []struct {
		device string
		ebs    api.EBS
		want   string
	}{
		{"/dev/xvda", api.EBS{VolumeSize: "20Gi"}, ""},
		{"/dev/sdf", api.EBS{VolumeSize: "1Gi"}, ""},
		{"/dev/xvda", api.EBS{VolumeType: "io2", IOPS: new(int32(100))}, ""},
		{"/dev/xvda", api.EBS{VolumeSize: "19Gi"}, "needs 20Gi"},
		{"", api.EBS{}, "set deviceName"},
		{"/dev/nvme0n1", api.EBS{}, "set deviceName"},
		{"/dev/xvda", api.EBS{KMSKeyID: "key"}, ""},
		{"/dev/xvda", api.EBS{VolumeType: "st1"}, "no machine boots"},
		{"/dev/xvda", api.EBS{Throughput: new(int32(200))}, "would be gp2"},
		{"/dev/sdf", api.EBS{IOPS: new(int32(4000))}, "would be gp2"},
	} {
		got := DiskRefusal([]api.BlockDeviceMapping{{DeviceName: tt.device, EBS: &tt.ebs}}, imageWithRoot("/dev/xvda", 20, "gp2"))
		if (got == "") != (tt.want == "") || !strings.Contains(got, tt.want) {
			t.Errorf("%s %+v: got %q, want %q", tt.device, tt.ebs, got, tt.want)
		}
	}
}
