package price

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// Rates is a region's prices for what comes with an instance. What it lacks counts as free.
type Rates struct {
	// Volumes is by volume type, such as gp3.
	Volumes       map[string]VolumeRates `json:"volumes,omitempty"`
	PublicAddress int64                  `json:"publicAddress,omitempty"`
	// Licenses holds what each license adds to each instance type.
	Licenses map[api.License]map[string]int64 `json:"licenses,omitempty"`
	// CPUCredits and WindowsCPUCredits hold the price of a vCPU-hour above the baseline, by burstable family.
	CPUCredits        map[string]int64 `json:"cpuCredits,omitempty"`
	WindowsCPUCredits map[string]int64 `json:"windowsCPUCredits,omitempty"`
}

// VolumeRates is in microdollars a month, for each unit that is provisioned.
type VolumeRates struct {
	GiB   int64 `json:"gib,omitempty"`
	IOPS  int64 `json:"iops,omitempty"`
	MiBps int64 `json:"mibps,omitempty"`
}

const (
	// hoursInMonth is AWS's own figure.
	hoursInMonth = 730
	// A gp3 volume includes this much.
	gp3IOPS, gp3MiBps = 3000, 125
)

// Disks returns the price of the volumes that a class gives a machine of an image: its mappings, and the image's others.
func (r *Rates) Disks(spec *api.NodeClassSpec, image *api.AMI) int64 {
	fromImage := map[string]api.Volume{}
	for _, v := range image.Volumes {
		fromImage[v.DeviceName] = v
	}
	var monthly int64
	for _, m := range amifamily.DisksOn(spec, image) {
		monthly += r.volume(cmp.Or(m.EBS, &api.EBS{}), fromImage[m.DeviceName])
		delete(fromImage, m.DeviceName)
	}
	for _, v := range fromImage {
		monthly += r.volume(&api.EBS{}, v)
	}
	return (monthly + hoursInMonth/2) / hoursInMonth
}

// volume returns the monthly price of a mapping. What that leaves out is as in the image's volume on the same device.
func (r *Rates) volume(ebs *api.EBS, fromImage api.Volume) int64 {
	volumeType := cmp.Or(ebs.VolumeType, fromImage.VolumeType, "gp2")
	gib := cmp.Or(amifamily.VolumeGiB(ebs.VolumeSize), fromImage.SizeGiB)
	iops, mibps := *cmp.Or(ebs.IOPS, new(int32)), *cmp.Or(ebs.Throughput, new(int32))
	if volumeType == "gp3" {
		iops, mibps = max(iops-gp3IOPS, 0), max(mibps-gp3MiBps, 0)
	}
	rates := r.Volumes[volumeType]
	return int64(gib)*rates.GiB + int64(iops)*rates.IOPS + int64(mibps)*rates.MiBps
}

// baselines holds the share of each vCPU that a burstable size may use for nothing. EC2's API does not give it.
var baselines = map[string]float64{
	"nano": 0.05, "micro": 0.1, "small": 0.2, "medium": 0.2, "large": 0.3, "xlarge": 0.4, "2xlarge": 0.4,
	"t2.xlarge": 0.225, "t2.2xlarge": 0.17,
}

// SurplusCredits returns what a type pays for a mean use of its vCPUs, from 0 to 1. It is zero unless the type is burstable.
func (r *Rates) SurplusCredits(instanceType string, vcpus int, license api.License, utilization float64) int64 {
	rates := r.CPUCredits
	if license == api.WindowsLicense {
		rates = r.WindowsCPUCredits
	}
	if len(rates) == 0 || !isBurstable(instanceType) {
		return 0
	}
	family, size, _ := strings.Cut(instanceType, ".")
	rate, listed := rates[family]
	if !listed {
		rate = slices.Max(slices.Collect(maps.Values(rates)))
	}
	surplus := max(utilization-cmp.Or(baselines[instanceType], baselines[size]), 0)
	return int64(math.Round(surplus * float64(int64(vcpus)*rate)))
}

// BuysCredits is false of a T2, which launches in standard mode: with no credits left it is slowed down, and pays nothing.
func BuysCredits(instanceType string) bool { return !strings.HasPrefix(instanceType, "t2.") }

// isBurstable is true of t2 and its successors. t1 has no credits, and trn1 is no T type.
func isBurstable(instanceType string) bool {
	return len(instanceType) > 1 && instanceType[0] == 't' && instanceType[1] >= '2' && instanceType[1] <= '9'
}
