package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// FetchRates returns the prices of what comes with the types. If they cannot all be had it returns previous, and problem says so.
func FetchRates(ctx context.Context, cloud Cloud, types []instancetype.Info, previous price.Rates) (_ price.Rates, problem string) {
	rates, err := fetchRates(ctx, cloud, types)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return previous, noPricingAPI
	case err != nil:
		return previous, priceProblem("Disk, address and license", "pricing:GetProducts", err)
	}
	return rates, ""
}

func fetchRates(ctx context.Context, cloud Cloud, types []instancetype.Info) (price.Rates, error) {
	rates, err := cloud.Rates(ctx)
	if err != nil {
		return rates, err
	}
	rates.Licenses = map[api.License]map[string]int64{}
	for _, license := range []api.License{api.WindowsLicense, api.RHELLicense} {
		licensed, err := cloud.LicensedPrices(ctx, license)
		if err != nil {
			return rates, err
		}
		rates.Licenses[license] = licenseFees(types, licensed)
	}
	return rates, nil
}

// licenseFees returns what a license adds to each type's price. A type that is not listed with it gets the
// median fee for its vCPUs, or it would look like the one on which the license is free.
func licenseFees(types []instancetype.Info, licensed map[string]int64) map[string]int64 {
	fees := map[string]int64{}
	var perVCPU []int64
	for _, t := range types {
		if total, listed := licensed[t.Name]; listed && t.OnDemand > 0 {
			fees[t.Name] = max(total-t.OnDemand, 0)
			perVCPU = append(perVCPU, fees[t.Name]/int64(max(t.VCPUs, 1)))
		}
	}
	slices.Sort(perVCPU)
	for _, t := range types {
		if _, known := fees[t.Name]; !known && len(perVCPU) > 0 {
			fees[t.Name] = perVCPU[len(perVCPU)/2] * int64(t.VCPUs)
		}
	}
	return fees
}
