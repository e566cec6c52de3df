package main

import (
	"slices"
	"strings"
)

// selection pairs families with the sizes kept of each.
var selection = [][2]string{
	{"c6i m6i r6i", "large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge 24xlarge"},
	{"c7g m7g r7g", "medium large xlarge 2xlarge 4xlarge 8xlarge 16xlarge"},
	{"c7a m7a", "medium large xlarge 2xlarge 4xlarge"},
	{"c5 m5 r5 c6a m6a c6g m6g", "large xlarge 2xlarge 4xlarge"},
	{"c8g m8g r8g", "large 2xlarge 24xlarge"},
	{"m7i r6a", "large xlarge 2xlarge"},
	{"t3 t3a t4g", "small medium large xlarge"},
	{"c6id m6id m7gd i4i", "large xlarge 4xlarge"},
	{"m4 a1", "large"},
	{"c5 m6i m7g", "metal"},
	{"g4dn g5 g6", "xlarge 2xlarge 12xlarge"},
	{"g5 g6", "48xlarge"},
	{"g5g g4ad", "xlarge"},
	{"p4d", "24xlarge"},
	{"p5", "48xlarge"},
	{"inf2", "xlarge 8xlarge 24xlarge"},
	{"trn1", "2xlarge 32xlarge"},
}

func chosen() []string {
	var names []string
	for _, row := range selection {
		for family := range strings.FieldsSeq(row[0]) {
			for size := range strings.FieldsSeq(row[1]) {
				names = append(names, family+"."+size)
			}
		}
	}
	slices.Sort(names)
	return names
}

// instanceType is what the price formula reads of a record.
type instanceType struct {
	InstanceType                  string
	BurstablePerformanceSupported bool
	VCpuInfo                      struct{ DefaultVCpus float64 }
	MemoryInfo                    struct{ SizeInMiB float64 }
	ProcessorInfo                 struct{ Manufacturer string }
	InstanceStorageInfo           struct{ TotalSizeInGB float64 }
	GpuInfo                       struct{ TotalGpuMemoryInMiB float64 }
	NeuronInfo                    struct{ TotalNeuronDeviceMemoryInMiB float64 }
}

// price returns simulated dollars an hour. The rates are invented, to give plausible sums and few ties.
func (t instanceType) price() float64 {
	perVCPU := 0.034
	if t.BurstablePerformanceSupported {
		perVCPU = 0.022
	}
	price := perVCPU*t.VCpuInfo.DefaultVCpus + 0.0037*t.MemoryInfo.SizeInMiB/1024
	switch t.ProcessorInfo.Manufacturer {
	case "AWS":
		price *= 0.8
	case "AMD":
		price *= 0.9
	}
	if i := strings.IndexAny(t.InstanceType, "123456789"); i >= 0 {
		generation := float64(t.InstanceType[i] - '0')
		price *= 1 + 0.02*max(generation-6, 6-generation) // older and newer both cost more than the sixth
	}
	return price + 0.00015*t.InstanceStorageInfo.TotalSizeInGB +
		0.03*t.GpuInfo.TotalGpuMemoryInMiB/1024 + 0.018*t.NeuronInfo.TotalNeuronDeviceMemoryInMiB/1024
}
