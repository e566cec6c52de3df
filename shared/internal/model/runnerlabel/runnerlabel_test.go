package runnerlabel_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

func profile() *api.RunnerProfileSpec {
	return &api.RunnerProfileSpec{
		NodePool: "ci", Image: api.Ubuntu2404, Labels: []string{"self-hosted", "Linux", "big"},
		Resources: api.Resources{"cpu": "2", "memory": "8Gi"}, MaxResources: api.Resources{"cpu": "32", "memory": "128Gi"},
	}
}

// machine describes what a job gets, or why it gets nothing.
func machine(labels string, profile *api.RunnerProfileSpec, pool *api.NodePoolSpec) string {
	runsOn, err := runnerlabel.Parse(runnerlabel.Split(labels))
	m, refusal := runsOn.Machine(profile, pool)
	if err = cmp.Or(err, runsOn.Check(profile), refusal); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s %v arch=%s onDemand=%t", runsOn.Profile, m.Resources, m.Arch, m.OnDemand)
}

func TestALabelOnlyChoosesWithinItsProfile(t *testing.T) {
	for labels, want := range map[string]string{
		"fleetwright/linux":                        "linux map[cpu:2 memory:8Gi] arch=amd64 onDemand=true",
		"fleetwright/linux/cpu=8":                  "linux map[cpu:8 memory:8Gi]",
		"FleetWright/Linux/Memory=32GI/CPU=1":      "linux map[cpu:1 memory:32Gi]",
		"fleetwright/linux/cpu=32/memory=128Gi":    "linux map[cpu:32 memory:128Gi]",
		"fleetwright/linux,FLEETWRIGHT/linux":      "linux map[cpu:2 memory:8Gi]",
		"fleetwright/linux/disk=100Gi":             "ephemeral-storage:100Gi",
		"fleetwright/linux/arch=arm64/spot=true":   "arch=arm64 onDemand=false",
		"self-hosted,fleetwright/linux":            "linux map[cpu:2 memory:8Gi]",
		"linux,X64,fleetwright/a":                  "arch=amd64",
		"arm64,fleetwright/a/arch=arm64":           "arch=arm64 onDemand",
		"arm64,fleetwright/a":                      "write fleetwright/a/arch=arm64",
		"big,fleetwright/linux":                    "linux map[cpu:2 memory:8Gi]",
		"self-hosted,linux,big":                    " map[cpu:2 memory:8Gi]",
		"fleetwright/linux/cpu=33":                 "cpu is 33, and the profile allows 32",
		"fleetwright/linux/memory=1Ti":             "allows 128Gi",
		"fleetwright/linux/disk=1Ti":               "allows 500Gi",
		"fleetwright/linux/gpu=1":                  "nvidia.com/gpu is 1, and the profile allows 0",
		"fleetwright/linux/role=admin":             `cannot set "role"`,
		"fleetwright/linux/":                       `cannot set ""`,
		"fleetwright/linux/cpu=2/cpu=4":            "twice",
		"fleetwright/linux/cpu=0":                  "not a count",
		"fleetwright/linux/cpu=1e-999999999":       "not a count",
		"fleetwright/linux/memory=32":              "such as 32Gi",
		"fleetwright/linux/arch=sparc":             "write amd64 or arm64",
		"fleetwright/linux/spot=no":                "neither true nor false",
		"x64,fleetwright/linux/arch=arm64":         "both x64 and arm64",
		"fleetwright/cpu=8":                        "not the name of a profile",
		"fleetwright/":                             "not the name of a profile",
		"fleetwright/a,fleetwright/b":              "two labels",
		"windows,fleetwright/linux":                `no label "windows"`,
		"ubuntu-latest,fleetwright/linux":          `no label "ubuntu-latest"`,
		"fleetwright/" + strings.Repeat("x", 2000): "longer than",
	} {
		if got := machine(labels, profile(), &api.NodePoolSpec{}); !strings.Contains(got, want) {
			t.Errorf("%.60s: got %q, want %q", labels, got, want)
		}
	}
}

func TestTheProfileAndThePoolDecideTheRest(t *testing.T) {
	type edit func(*api.RunnerProfileSpec, *api.NodePoolSpec)
	only := func(key, value string) edit {
		return func(_ *api.RunnerProfileSpec, pool *api.NodePoolSpec) {
			pool.Template.Spec.Requirements = []api.Requirement{{Key: key, Operator: api.In, Values: []string{value}}}
		}
	}
	with := func(change func(*api.RunnerProfileSpec)) edit {
		return func(p *api.RunnerProfileSpec, _ *api.NodePoolSpec) { change(p) }
	}
	rerun := with(func(p *api.RunnerProfileSpec) { p.RerunInterrupted = true })
	noSpot := with(func(p *api.RunnerProfileSpec) { p.RerunInterrupted, p.Spot = true, new(false) })
	for name, test := range map[string]struct {
		edit         edit
		suffix, want string
	}{
		"a job that would be rerun gets spot":   {rerun, "", "onDemand=false"},
		"unless its label says not":             {rerun, "/spot=false", "onDemand=true"},
		"or its profile":                        {noSpot, "", "onDemand=true"},
		"which a label cannot overrule":         {noSpot, "/spot=true", "has spot: false"},
		"a profile can ask for spot":            {with(func(p *api.RunnerProfileSpec) { p.Spot = new(true) }), "", "onDemand=false"},
		"a pool of only spot gives spot":        {only(requirement.CapacityType, "spot"), "", "onDemand=false"},
		"and refuses a job that wants none":     {only(requirement.CapacityType, "spot"), "/spot=false", "allows nothing else"},
		"which a pool with reservations serves": {only(requirement.CapacityType, "reserved"), "/spot=false", "onDemand=true"},
		"a pool of only arm64 gives arm64":      {only(requirement.Arch, "arm64"), "", "arch= "},
		"a pool of only amd64 refuses arm64":    {only(requirement.Arch, "amd64"), "/arch=arm64", "does not allow arm64"},
		"a profile's label names its arch":      {with(func(p *api.RunnerProfileSpec) { p.Labels = []string{"arm64"} }), "", "arch=arm64"},
		"without an image, the class's AMIs do": {with(func(p *api.RunnerProfileSpec) { p.Image = "" }), "", "arch= "},
		"the GPU image comes with a GPU":        {with(func(p *api.RunnerProfileSpec) { p.Image = api.Ubuntu2404GPU }), "", "nvidia.com/gpu:1"},
		"a plain image has no driver for one":   {with(func(p *api.RunnerProfileSpec) { p.MaxResources["nvidia.com/gpu"] = "1" }), "/gpu=1", "no GPU driver"},
		"a profile can allow a larger disk":     {with(func(p *api.RunnerProfileSpec) { p.MaxResources["ephemeral-storage"] = "2Ti" }), "/disk=1Ti", "storage:1Ti"},
		"a pool's limit bounds the disk as well": {func(_ *api.RunnerProfileSpec, p *api.NodePoolSpec) {
			p.Limits = api.Resources{"ephemeral-storage": "80Gi"}
		}, "/disk=100Gi", "disk of 80Gi"},
	} {
		p, pool := profile(), &api.NodePoolSpec{}
		test.edit(p, pool)
		if got := machine("fleetwright/linux"+test.suffix, p, pool); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOnlyADistinctiveListIsServed(t *testing.T) {
	for labels, want := range map[string]struct{ mayBeOurs, served bool }{
		"big":                        {true, true},
		"BIG,linux,self-hosted":      {true, true},
		"self-hosted,big,gpu":        {true, false},
		"self-hosted":                {false, false},
		"self-hosted,linux,x64":      {false, false},
		"ubuntu-latest":              {false, false},
		"ubuntu-24.04-arm":           {false, false},
		"macos-15-large":             {false, false},
		"self-hosted,ubuntu-22.04,a": {false, false},
	} {
		list := runnerlabel.Split(labels)
		if may, served := runnerlabel.MayBeOurs(list), runnerlabel.Lists(profile(), list); may != want.mayBeOurs || served != want.served {
			t.Errorf("%s may be ours: %t, and is served: %t", labels, may, served)
		}
	}
}
