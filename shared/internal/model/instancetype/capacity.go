package instancetype

import (
	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// windowsPods is kubelet's own default: Windows pods do not depend on interfaces.
	windowsPods = 110
)

var gpuResources = map[string]resources.Name{"nvidia": resources.NvidiaGPU, "amd": resources.AMDGPU, "habana": resources.Gaudi}

func (c *class) capacity(info *Info) resources.Vector {
	v := resources.Vector{
		resources.CPU:     int64(info.VCPUs) * 1000,
		resources.Memory:  visibleMiB(info) * mib,
		resources.Pods:    c.pods(info),
		resources.Storage: c.dataBytes,
		resources.EFA:     int64(info.EFAInterfaces),
	}
	if c.spec.InstanceStorePolicy == amifamily.RAID0 && info.InstanceStoreGB > 0 {
		v[resources.Storage] = info.InstanceStoreGB * 1e9
	}
	if len(c.spec.NetworkInterfaces) > 0 {
		v[resources.EFA] = int64(c.efaOnly)
	}
	if c.windows {
		v[resources.PrivateIPv4] = int64(max(info.IPv4PerInterface-1, 0))
	} else {
		v[resources.PodENI] = int64(BranchInterfaces(info.Name))
	}
	for _, gpu := range info.GPUs {
		if name, ok := gpuResources[slug(gpu.Manufacturer)]; ok {
			v[name] += int64(max(gpu.Count, 1)) // see FractionalGPU
		}
	}
	for _, neuron := range info.Neurons {
		v[resources.Neuron] += int64(neuron.Count)
		v[resources.NeuronCore] += int64(neuron.Count * neuron.Cores)
	}
	return v
}

// visibleMiB takes off the 64 MiB that Graviton sets aside, then Karpenter's
// estimate of what the hypervisor and the kernel keep: 7.5%, rounded up.
func visibleMiB(info *Info) int64 {
	m := info.MemoryMiB
	if info.Arch == "arm64" {
		m -= 64
	}
	return m - (m*75+999)/1000
}

func (c *class) pods(info *Info) int64 {
	k := &c.kubelet
	pods := c.networkPods(info)
	if k.MaxPods != nil {
		pods = int64(*k.MaxPods)
	} else if c.windows {
		pods = windowsPods
	}
	if k.PodsPerCore != nil && *k.PodsPerCore > 0 && c.family != api.Bottlerocket {
		pods = min(pods, int64(*k.PodsPerCore)*int64(info.VCPUs))
	}
	return pods
}
