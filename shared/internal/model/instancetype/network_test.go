package instancetype

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestPodNetworking(t *testing.T) {
	nano := Info{Name: "t3.nano", Arch: "amd64", VCPUs: 2, MemoryMiB: 512, Hypervisor: "nitro", CardInterfaces: []int{2}, IPv4PerInterface: 2}
	prefixes, custom := api.PodNetworking{PrefixDelegation: true}, api.PodNetworking{ReservedENIs: 1}
	const podENI = "vpc.amazonaws.com/pod-eni"
	for name, tt := range map[string]struct {
		info Info
		spec spec
		want api.Resources // "" for none
	}{
		"branch interfaces":            {m5, spec{AMIFamily: api.AL2023}, api.Resources{podENI: "9"}},
		"a type with no trunk":         {nano, spec{AMIFamily: api.AL2023}, api.Resources{podENI: ""}},
		"Windows has none":             {m5, spec{AMIFamily: api.Windows2022, PodNetworking: custom}, api.Resources{podENI: "", "pods": "110"}},
		"custom networking":            {m5, spec{AMIFamily: api.AL2023, PodNetworking: custom}, api.Resources{"pods": "20", "memory": "6903Mi"}},
		"prefixes":                     {m5, spec{AMIFamily: api.AL2023, PodNetworking: prefixes}, api.Resources{"pods": "110", "memory": "6903Mi"}},
		"Bottlerocket reserves by pod": {m5, spec{AMIFamily: api.Bottlerocket, PodNetworking: prefixes}, api.Resources{"pods": "110", "memory": "6012Mi"}},
		"prefixes on many CPUs":        {p4, spec{PodNetworking: prefixes}, api.Resources{"pods": "250"}},
		"prefixes on few addresses":    {nano, spec{PodNetworking: prefixes}, api.Resources{"pods": "34"}},
		"prefixes need Nitro":          {m4, spec{PodNetworking: prefixes}, api.Resources{"pods": "20"}},
		"both":                         {nano, spec{PodNetworking: api.PodNetworking{PrefixDelegation: true, ReservedENIs: 1}}, api.Resources{"pods": "18"}},
		"no interface is left":         {nano, spec{PodNetworking: api.PodNetworking{ReservedENIs: 2}}, api.Resources{"pods": ""}},
		"maxPods wins":                 {m5, spec{PodNetworking: prefixes, Kubelet: api.Kubelet{MaxPods: new(int32(40))}}, api.Resources{"pods": "40"}},
	} {
		got := derive(tt.info, tt.spec, nil).Allocatable.Quantities()
		for resource, want := range tt.want {
			if got[resource] != want {
				t.Errorf("%s: %s is %q, want %q", name, resource, got[resource], want)
			}
		}
	}
}
