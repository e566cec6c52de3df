package main

import "strings"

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
