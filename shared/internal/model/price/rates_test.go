package price_test

import (
	"math"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

var rates = price.Rates{
	Volumes: map[string]price.VolumeRates{
		"gp3": {GiB: 80_000, IOPS: 5_000, MiBps: 40_000}, "gp2": {GiB: 100_000}, "io2": {GiB: 125_000, IOPS: 65_000},
	},
	CPUCredits: map[string]int64{"t3": 50_000, "t4g": 40_000}, WindowsCPUCredits: map[string]int64{"t3": 96_000},
}

func TestDisksArePricedAsEC2AttachesThem(t *testing.T) {
	image := &api.AMI{RootDeviceName: "/dev/xvda", Volumes: []api.Volume{{DeviceName: "/dev/xvda", SizeGiB: 8, VolumeType: "gp3"}}}
	on := func(device string, ebs api.EBS) []api.BlockDeviceMapping {
		return []api.BlockDeviceMapping{{DeviceName: device, EBS: &ebs}}
	}
	for name, test := range map[string]struct {
		family   api.AMIFamily
		mappings []api.BlockDeviceMapping
		monthly  float64
	}{
		"the family's default":                  {api.AL2023, nil, 1.60},
		"Bottlerocket's two":                    {api.Bottlerocket, nil, 2.24},
		"the image's own":                       {api.Custom, nil, 0.64},
		"a larger root keeps the image's type":  {api.AL2023, on("/dev/xvda", api.EBS{VolumeSize: "100Gi"}), 8},
		"a second disk is gp2, beside the root": {api.AL2023, on("/dev/sdf", api.EBS{VolumeSize: "100Gi"}), 10.64},
		"gp3 includes some IOPS and throughput": {api.AL2023, on("/dev/xvda", api.EBS{IOPS: new(int32(4000)), Throughput: new(int32(225))}), 9.64},
		"io2 includes none":                     {api.AL2023, on("/dev/xvda", api.EBS{VolumeType: "io2", IOPS: new(int32(1000))}), 66},
	} {
		got := rates.Disks(&api.NodeClassSpec{AMIFamily: test.family, BlockDeviceMappings: test.mappings}, image)
		if want := int64(math.Round(test.monthly * 1e6 / 730)); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

func TestSurplusCreditsAreThoseAboveTheBaseline(t *testing.T) {
	for _, test := range []struct {
		name        string
		license     api.License
		utilization float64
		want        int64
	}{
		{"t3.medium", "", 1, 80_000},
		{"t3.medium", "", 0.5, 30_000},
		{"t3.medium", "", 0.2, 0},
		{"t3.medium", api.WindowsLicense, 0.5, 57_600},
		{"t3.medium", api.RHELLicense, 0.5, 30_000},
		{"t4g.nano", "", 0.5, 36_000},
		{"t8i.large", "", 0.5, 20_000}, // a family that is not listed pays the highest rate
		{"trn1.large", "", 1, 0},
		{"m5.large", "", 1, 0},
	} {
		if got := rates.SurplusCredits(test.name, 2, test.license, test.utilization); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
