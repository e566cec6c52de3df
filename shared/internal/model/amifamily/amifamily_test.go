package amifamily

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestOf(t *testing.T) {
	alias := []api.AMISelectorTerm{{Alias: "windows2022@latest"}}
	for want, spec := range map[api.AMIFamily][]api.NodeClassSpec{
		api.Windows2022: {{AMISelectorTerms: alias}},
		api.AL2:         {{AMIFamily: api.AL2}},
		api.Custom:      {{AMIFamily: api.Custom, AMISelectorTerms: alias}, {LaunchTemplate: "theirs"}},
	} {
		for _, s := range spec {
			if got := Of(&s); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestVolumeGiBRoundsUp(t *testing.T) {
	for size, want := range map[api.Quantity]int32{"": 0, "100": 100, "100Gi": 100, "100G": 94, "1Ti": 1024, "1Mi": 1, "1.5": 2, "64T": 59605} {
		if got := VolumeGiB(size); got != want {
			t.Errorf("%q is %d GiB, want %d", size, got, want)
		}
	}
}

func TestDataBytes(t *testing.T) {
	type disks = []api.BlockDeviceMapping
	disk := func(device string, size api.Quantity, root bool) api.BlockDeviceMapping {
		return api.BlockDeviceMapping{DeviceName: device, RootVolume: root, EBS: &api.EBS{VolumeSize: size}}
	}
	two := disks{disk("/dev/xvda", "30Gi", false), disk("/dev/xvdb", "40Gi", false)}
	for name, tt := range map[string]struct {
		family api.AMIFamily
		disks  disks
		want   int64
	}{
		"Bottlerocket's default":     {api.Bottlerocket, nil, 20},
		"Windows' default":           {api.Windows2019, nil, 50},
		"Custom's default":           {api.Custom, nil, 20},
		"Amazon Linux's root device": {api.AL2023, two, 30},
		"Bottlerocket's data device": {api.Bottlerocket, two, 40},
		"Custom's last mapping":      {api.Custom, two, 40},
		"rootVolume wins":            {api.AL2, disks{disk("/dev/sdf", "70Gi", true), two[0]}, 70},
		"a snapshot has no size":     {api.AL2, disks{disk("/dev/xvda", "", true), {DeviceName: "/dev/sdf"}}, 20},
	} {
		if got := DataBytes(&api.NodeClassSpec{AMIFamily: tt.family, BlockDeviceMappings: tt.disks}, &api.AMI{}); got != tt.want*gib {
			t.Errorf("%s: got %d bytes, want %d GiB", name, got, tt.want)
		}
	}
}
