package instancetype

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

var (
	m5 = Info{
		Name: "m5.large", Arch: "amd64", VCPUs: 2, MemoryMiB: 8192, Hypervisor: "nitro", CardInterfaces: []int{3}, IPv4PerInterface: 10,
		PlacementStrategies: []string{"spread"},
	}
	a1 = Info{Name: "a1.2xlarge", Arch: "arm64", VCPUs: 8, MemoryMiB: 16384, Hypervisor: "nitro", CardInterfaces: []int{4}, IPv4PerInterface: 15}
	m4 = Info{Name: "m4.large", Arch: "amd64", VCPUs: 2, MemoryMiB: 8192, Hypervisor: "xen", CardInterfaces: []int{2}, IPv4PerInterface: 10}
	p4 = Info{
		Name: "p4d.24xlarge", Arch: "amd64", VCPUs: 96, MemoryMiB: 1179648, Hypervisor: "nitro", CPUManufacturer: "Intel", ClockMHz: 3000,
		CardInterfaces: []int{15, 15, 15, 15}, IPv4PerInterface: 50, EFAInterfaces: 4, EncryptionInTransit: true, NetworkMbps: 400000,
		InstanceStoreGB: 8000, InstanceStoreNVMe: true, EBSMbps: 19000,
		GPUs: []Device{{Name: "A100 SXM", Manufacturer: "NVIDIA", Count: 8, MemoryMiB: 40960}},
	}
	inf2    = Info{Name: "inf2.24xlarge", Neurons: []Device{{Name: "Inferentia2", Count: 6, Cores: 2}}, Inference: []Device{{Name: "Other"}}}
	efaOnly = []api.NetworkInterface{
		{InterfaceType: "interface"}, {DeviceIndex: 1, InterfaceType: "efa-only"}, {NetworkCardIndex: 1, InterfaceType: "efa-only"},
	}
)

type spec = api.NodeClassSpec

func derive(info Info, s spec, status *api.NodeClassStatus) Type {
	return ForClass(&Catalog{Types: []Info{info}}, &s, status)[0]
}

func TestAllocatable(t *testing.T) {
	al2023 := func(k api.Kubelet) spec { return spec{AMIFamily: api.AL2023, Kubelet: k} }
	ten := api.Kubelet{MaxPods: new(int32(10))}
	for name, tt := range map[string]struct {
		info Info
		spec spec
		// want lists the amounts that the case is about.
		want api.Resources
	}{
		"defaults":            {m5, al2023(api.Kubelet{}), api.Resources{"cpu": "1930m", "memory": "6903Mi", "pods": "29", "ephemeral-storage": "17Gi"}},
		"Graviton":            {a1, spec{AMIFamily: api.AL2}, api.Resources{"cpu": "7910m", "memory": "14103Mi", "pods": "58"}},
		"many cores and GPUs": {p4, spec{}, api.Resources{"cpu": "95690m", "nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "4", "pods": "737"}},
		"Neuron":              {inf2, spec{}, api.Resources{"aws.amazon.com/neuron": "6", "aws.amazon.com/neuroncore": "12"}},
		"maxPods frees no memory on Amazon Linux": {m5, al2023(ten), api.Resources{"memory": "6903Mi", "pods": "10"}},
		"maxPods frees memory on Bottlerocket":    {m5, spec{AMIFamily: api.Bottlerocket, Kubelet: ten}, api.Resources{"memory": "7112Mi"}},
		"podsPerCore caps":                        {m5, al2023(api.Kubelet{PodsPerCore: new(int32(4))}), api.Resources{"pods": "8"}},
		"podsPerCore of zero does not":            {m5, al2023(api.Kubelet{PodsPerCore: new(int32(0))}), api.Resources{"pods": "29"}},
		"Windows": {m5, spec{AMIFamily: api.Windows2022}, api.Resources{
			"pods": "110", "memory": "6012Mi", "ephemeral-storage": "44Gi", "vpc.amazonaws.com/PrivateIPv4Address": "9",
		}},
		"reservations override by key": {
			m5, al2023(api.Kubelet{KubeReserved: api.Resources{"cpu": "0", "pid": "9"}, SystemReserved: api.Resources{"memory": "903Mi"}}),
			api.Resources{"cpu": "2", "memory": "6000Mi"},
		},
		"hard eviction counts, and soft does not": {
			m5, al2023(api.Kubelet{
				EvictionHard: map[string]string{"memory.available": "103Mi", "nodefs.available": "25%"},
				EvictionSoft: map[string]string{"memory.available": "1Gi"},
			}), api.Resources{"memory": "6900Mi", "ephemeral-storage": "14Gi"},
		},
		"100% turns eviction off": {m5, al2023(api.Kubelet{EvictionHard: map[string]string{"memory.available": "100%"}}), api.Resources{"memory": "7003Mi"}},
		"RAID0":                   {p4, spec{InstanceStorePolicy: "RAID0"}, api.Resources{"ephemeral-storage": "7198926258176"}},
		"RAID0 with no store":     {m5, spec{InstanceStorePolicy: "RAID0"}, api.Resources{"ephemeral-storage": "17Gi"}},
		"efa-only interfaces":     {p4, spec{NetworkInterfaces: efaOnly}, api.Resources{"pods": "688", "vpc.amazonaws.com/efa": "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, want := derive(tt.info, tt.spec, nil).Allocatable, resources.Of(tt.want)
			for key := range tt.want {
				if n, ok := resources.Named(key); !ok || got[n] != want[n] {
					t.Errorf("want %s %s, got %v", key, tt.want[key], got)
				}
			}
		})
	}
}

func TestNominalHasTheAdvertisedMemory(t *testing.T) {
	got := derive(m5, spec{}, nil)
	if want := (resources.Vector{resources.Memory: 615 * mib}); got.Nominal.Minus(got.Capacity) != want || got.Nominal[resources.Memory] != 8*gib {
		t.Errorf("nominal %v, capacity %v", got.Nominal, got.Capacity)
	}
}

func TestLabels(t *testing.T) {
	want := requirement.Labels{requirement.InstanceType: "p4d.24xlarge", requirement.Arch: "amd64", requirement.OS: "linux"}
	for pair := range strings.FieldsSeq(`family=p4d size=24xlarge category=p generation=4 capability-flex=false cpu=96 memory=1179648
		cpu-manufacturer=intel cpu-sustained-clock-speed-mhz=3000 hypervisor=nitro encryption-in-transit-supported=true local-nvme=8000
		ebs-bandwidth=19000 network-bandwidth=400000 gpu-name=a100-sxm gpu-manufacturer=nvidia gpu-count=8 gpu-memory=40960`) {
		key, value, _ := strings.Cut(pair, "=")
		want["karpenter.k8s.aws/instance-"+key] = value
	}
	if diff := cmp.Diff(want, derive(p4, spec{}, nil).Labels); diff != "" {
		t.Error(diff)
	}
	const absent = "(absent)"
	for _, tt := range []struct {
		info      Info
		family    api.AMIFamily
		key, want string
	}{
		{Info{Name: "u-6tb1.metal"}, "", requirement.Generation, "1"},
		{Info{Name: "u-6tb1.metal"}, "", requirement.Hypervisor, ""},
		{Info{Name: "mac-m4.metal"}, "", requirement.Category, absent},
		{Info{Name: "m7i-flex.large"}, "", requirement.Flex, "true"},
		{Info{Name: "d2.xlarge", InstanceStoreGB: 6000}, "", requirement.LocalNVMe, absent},
		{Info{GPUs: []Device{{}, {}}}, "", requirement.GPUCount, absent},
		{inf2, "", requirement.AcceleratorName, "inferentia2"},
		{inf2, "", requirement.AcceleratorManufacturer, "aws"},
		{Info{Inference: []Device{{Count: 4}}}, "", requirement.AcceleratorCount, "4"},
		{m5, api.Windows2019, requirement.WindowsBuild, "10.0.17763"},
		{a1, api.Windows2019, requirement.OS, absent},
	} {
		got, ok := derive(tt.info, spec{AMIFamily: tt.family}, nil).Labels[tt.key]
		if !ok {
			got = absent
		}
		if got != tt.want {
			t.Errorf("%s of %s is %q, want %q", tt.key, tt.info.Name, got, tt.want)
		}
	}
}

func TestImageIsTheFirstThatFits(t *testing.T) {
	amd64 := api.Requirement{Key: requirement.Arch, Operator: api.In, Values: []string{"amd64"}}
	status := &api.NodeClassStatus{AMIs: []api.AMI{
		{ID: "gpu", Requirements: []api.Requirement{amd64, {Key: requirement.GPUCount, Operator: api.Exists}}},
		{ID: "plain", Requirements: []api.Requirement{amd64}},
	}}
	types := ForClass(&Catalog{Types: []Info{a1, m5, p4}}, &spec{}, status)
	for i, want := range []string{"", "plain", "gpu"} {
		label, labelled := types[i].Labels[api.LabelImageID]
		if types[i].Image != want || label != want || labelled != (want != "") || types[i].Unsuited != "" {
			t.Errorf("want image %q, got %+v", want, types[i])
		}
	}
}

func TestExotic(t *testing.T) {
	for i, got := range ForClass(&Catalog{Types: []Info{m5, p4, inf2, {Name: "c7i.metal-24xl"}}}, &spec{}, nil) {
		if got.Exotic != (i > 0) {
			t.Errorf("%s: exotic is %t", got.Name, got.Exotic)
		}
	}
}

func TestUnsuited(t *testing.T) {
	nested, metal := m5, m5
	nested.NestedVirtualization, metal.Hypervisor = true, ""
	cluster := &api.NodeClassStatus{PlacementGroup: &api.PlacementGroup{Strategy: "cluster"}}
	for says, tt := range map[string]struct {
		spec             spec
		status           *api.NodeClassStatus
		unsuited, suited Info
	}{
		"a1":                {spec{AMIFamily: api.AL2023}, nil, a1, m5},
		"Windows":           {spec{AMIFamily: api.Windows2025}, nil, a1, m5},
		"Nitro":             {spec{ConnectionTracking: &api.ConnectionTracking{}}, nil, m4, metal},
		"nested":            {spec{CPUOptions: api.CPUOptions{NestedVirtualization: "enabled"}}, nil, m5, nested},
		"strategy":          {spec{}, cluster, m5, p4},
		"networkInterfaces": {spec{NetworkInterfaces: efaOnly[:2]}, nil, m5, p4},
		"cards":             {spec{NetworkInterfaces: []api.NetworkInterface{{}, {DeviceIndex: 2}}}, nil, m4, m5},
		"allocatable":       {spec{Kubelet: api.Kubelet{SystemReserved: api.Resources{"cpu": "2"}}}, nil, m5, p4},
	} {
		bad, good := derive(tt.unsuited, tt.spec, tt.status), derive(tt.suited, tt.spec, tt.status)
		if !strings.Contains(bad.Unsuited, says) || good.Unsuited != "" || slices.Min(bad.Allocatable[:]) < 0 {
			t.Errorf("%s: got %q and %q, allocatable %v", says, bad.Unsuited, good.Unsuited, bad.Allocatable)
		}
	}
}

func BenchmarkForClass(b *testing.B) {
	c := &Catalog{Types: slices.Repeat([]Info{m5, a1, m4, p4, inf2}, 269)}
	status := &api.NodeClassStatus{AMIs: []api.AMI{{ID: "ami-1"}}}
	for b.Loop() {
		ForClass(c, &spec{AMIFamily: api.AL2023}, status)
	}
}
