package runnerlabel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

func size(labels ...string) string {
	label, err := runnerlabel.Parse(labels)
	if err != nil {
		return err.Error()
	}
	got, err := label.Resources(&api.RunnerProfileSpec{
		Resources: api.Resources{"cpu": "2", "memory": "8Gi"}, MaxResources: api.Resources{"cpu": "32", "memory": "128Gi"},
	})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(label.Profile, " ", got)
}

func TestALabelOnlyChoosesWithinItsProfile(t *testing.T) {
	for labels, want := range map[string]string{
		"fleetwright/linux":                        "linux map[cpu:2 memory:8Gi]",
		"fleetwright/linux/cpu=8":                  "linux map[cpu:8 memory:8Gi]",
		"FleetWright/Linux/Memory=32GI/CPU=1":      "linux map[cpu:1 memory:32Gi]",
		"fleetwright/linux/cpu=32/memory=128Gi":    "linux map[cpu:32 memory:128Gi]",
		"fleetwright/linux,FLEETWRIGHT/linux":      "linux map[cpu:2 memory:8Gi]",
		"fleetwright/linux/cpu=33":                 `asks for cpu 33, and profile "linux" allows 32`,
		"fleetwright/linux/memory=1Ti":             "allows 128Gi",
		"fleetwright/linux/gpu=1":                  "nvidia.com/gpu 1, and profile \"linux\" allows 0",
		"fleetwright/linux/role=admin":             `cannot set "role"`,
		"fleetwright/linux/":                       `cannot set ""`,
		"fleetwright/linux/cpu=2/cpu=4":            "twice",
		"fleetwright/linux/cpu=0":                  "not a count",
		"fleetwright/linux/cpu=1e-999999999":       "not a count",
		"fleetwright/linux/memory=32":              "such as 32Gi",
		"fleetwright/cpu=8":                        "not the name of a profile",
		"fleetwright/":                             "not the name of a profile",
		"self-hosted,fleetwright/linux":            "has 2 labels",
		"ubuntu-latest":                            "no label starts with",
		"fleetwright/" + strings.Repeat("x", 2000): "longer than",
	} {
		if got := size(strings.Split(labels, ",")...); !strings.Contains(got, want) {
			t.Errorf("%.60s: got %q, want %q", labels, got, want)
		}
	}
}
