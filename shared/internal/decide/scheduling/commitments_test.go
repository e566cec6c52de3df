package scheduling_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

// Each pod fills an m1.small, which costs $0.10, or $0.04 on spot.
func TestPendingPodsFillCommitmentsBeforeSpot(t *testing.T) {
	for name, row := range map[string]struct {
		covers float64
		// pools holds the capacity types of each, in the order in which they are tried.
		pools        string
		weights      bool
		booting      int
		wantOnDemand int
	}{
		"as far as they reach":                       {covers: 0.3, pools: "spot, on-demand", wantOnDemand: 3},
		"a last machine that is mostly covered":      {covers: 0.28, pools: "spot, on-demand", wantOnDemand: 3},
		"but not one that would cost more than spot": {covers: 0.25, pools: "spot, on-demand", wantOnDemand: 2},
		"counting machines that are booting":         {covers: 0.3, pools: "spot, on-demand", booting: 2, wantOnDemand: 3},
		"in a later pool of the same weight":         {covers: 0.3, pools: "spot; on-demand", wantOnDemand: 3},
		"but not in a lighter one":                   {covers: 0.3, pools: "spot; on-demand", weights: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := podsim.New(t, fixture.Catalog())
			for i, capacity := range strings.Split(row.pools, ";") {
				weight := 9
				if row.weights {
					weight -= i
				}
				w.AddPool(fmt.Sprint("pool-", 9-i), fmt.Sprint("weight: ", weight), "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: ["+capacity+"]}, "+
					"{key: node.kubernetes.io/instance-type, operator: In, values: [m1.small]}]")
			}
			w.World.Add(api.KindPricing, api.PricingName, fmt.Sprintf("commitments: [{name: plan, hourlyCommitment: %g, discount: 50%%}]", row.covers/2))
			app := w.Deploy("app", row.booting, podsim.Spec("cpu: 1500m", ""))
			w.LaunchPlanned()
			app.Replicas = 5
			for range 3 { // the world makes one call for each demand
				w.LaunchPlanned()
			}
			got := map[string]int{"on-demand": 0}
			for _, m := range w.Machines {
				got[m.Labels[requirement.CapacityType]]++
			}
			if want := map[string]int{"on-demand": row.wantOnDemand, "spot": 5 - row.wantOnDemand}; !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
