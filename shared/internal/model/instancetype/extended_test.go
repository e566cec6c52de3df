package instancetype

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
)

func TestHugePagesAndDeclaredCapacity(t *testing.T) {
	plain := spec{AMIFamily: api.AL2023}
	twoGi := spec{AMIFamily: api.AL2023, UserData: "#!/bin/sh\nsysctl -w vm.nr_hugepages=1024"}
	for name, tt := range map[string]struct {
		spec     spec
		declared api.Resources
		want     api.Resources // "" for none
		unsuited bool
	}{
		"boot data":                {spec: twoGi, want: api.Resources{"memory": "4855Mi", "hugepages-2Mi": "2Gi"}},
		"the same pages declared":  {spec: twoGi, declared: api.Resources{"hugepages-2Mi": "2048Mi"}, want: api.Resources{"memory": "4855Mi", "hugepages-2Mi": "2Gi"}},
		"another size besides":     {spec: twoGi, declared: api.Resources{"hugepages-1Gi": "1Gi"}, want: api.Resources{"memory": "3831Mi", "hugepages-2Mi": "2Gi", "hugepages-1Gi": "1Gi"}},
		"zero takes them away":     {spec: twoGi, declared: api.Resources{"hugepages-2Mi": "0"}, want: api.Resources{"memory": "6903Mi", "hugepages-2Mi": ""}},
		"devices, known or not":    {spec: plain, declared: api.Resources{"nvidia.com/gpu": "4", "example.com/widget": "3"}, want: api.Resources{"memory": "6903Mi", "nvidia.com/gpu": "4", "example.com/widget": "3"}},
		"more than the memory":     {spec: plain, declared: api.Resources{"hugepages-1Gi": "8Gi"}, unsuited: true},
		"boot data that takes all": {spec: spec{AMIFamily: api.AL2023, UserData: "#!/bin/sh\nsysctl -w vm.nr_hugepages=4096"}, unsuited: true},
	} {
		before := derive(m5, tt.spec, nil)
		had := before.Extended.String()
		after := before.WithCapacity(tt.declared)
		got := after.Allocatable.QuantitiesWith(after.Extended)
		for resource, want := range tt.want {
			if got[resource] != want {
				t.Errorf("%s: %s is %q, want %q", name, resource, got[resource], want)
			}
		}
		if (after.Unsuited != "") != tt.unsuited || before.Extended.String() != had {
			t.Errorf("%s: unsuited for %q, and the original has %s", name, after.Unsuited, before.Extended)
		}
	}
}
