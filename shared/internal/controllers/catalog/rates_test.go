package catalog

import (
	"maps"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
)

func TestLicenseFees(t *testing.T) {
	types := []instancetype.Info{
		{Name: "m5.large", VCPUs: 2, OnDemand: 96_000},
		{Name: "m5.xlarge", VCPUs: 4, OnDemand: 192_000},
		{Name: "t3.large", VCPUs: 2, OnDemand: 83_200},
		{Name: "new.2xlarge", VCPUs: 8, OnDemand: 400_000},
	}
	for name, c := range map[string]struct{ licensed, want map[string]int64 }{
		"a type that is not listed pays the median for its vCPUs": {
			map[string]int64{"m5.large": 188_000, "m5.xlarge": 376_000, "t3.large": 110_800},
			map[string]int64{"m5.large": 92_000, "m5.xlarge": 184_000, "t3.large": 27_600, "new.2xlarge": 368_000},
		},
		"a license is never a discount": {
			map[string]int64{"m5.large": 90_000},
			map[string]int64{"m5.large": 0, "m5.xlarge": 0, "t3.large": 0, "new.2xlarge": 0},
		},
		"with no prices there is no guess": {},
	} {
		if got := licenseFees(types, c.licensed); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
