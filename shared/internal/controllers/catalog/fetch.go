package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
)

// Cloud is where a catalog comes from. Prices are in microdollars an hour.
type Cloud interface {
	InstanceTypes(ctx context.Context) ([]instancetype.Info, map[string]compute.Sale, error)
	// Offerings returns each type's zones.
	Offerings(ctx context.Context) (map[string][]string, error)
	// OnDemandPrices returns what it could read even when it fails.
	OnDemandPrices(ctx context.Context) (map[string]int64, error)
	// SpotPrices returns prices by type and zone.
	SpotPrices(ctx context.Context, now time.Time) (map[string]map[string]int64, error)
	// Rates returns all but the licenses. LicensedPrices is OnDemandPrices with a license included.
	Rates(ctx context.Context) (price.Rates, error)
	LicensedPrices(ctx context.Context, license api.License) (map[string]int64, error)
}

// Depth says how much of a catalog to fetch.
type Depth int

// The depths.
const (
	SpotPrices Depth = iota
	Everything
)

// Fetch returns the region's types, sorted by name. With no previous catalog it fetches everything.
// Prices that cannot be had are kept from previous, which is not changed, and problem says so.
func Fetch(ctx context.Context, cloud Cloud, previous []instancetype.Info, now time.Time, depth Depth) (types []instancetype.Info, problem string, err error) {
	var sales map[string]compute.Sale
	var problems []string
	if depth == Everything || len(previous) == 0 {
		if types, sales, err = fetchTypes(ctx, cloud, previous); err != nil {
			return nil, "", err
		}
		problems = append(problems, priceOnDemand(ctx, cloud, types, sales))
	} else {
		types = slices.Clone(previous)
	}
	problems = append(problems, priceSpot(ctx, cloud, types, sales, now))
	problems = slices.DeleteFunc(problems, func(p string) bool { return p == "" })
	return types, strings.Join(problems, " "), nil
}

// fetchTypes returns today's types and zones, with the previous prices.
func fetchTypes(ctx context.Context, cloud Cloud, previous []instancetype.Info) ([]instancetype.Info, map[string]compute.Sale, error) {
	types, sales, err := cloud.InstanceTypes(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing instance types: %w", err)
	}
	zones, err := cloud.Offerings(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing the zones of instance types: %w", err)
	}
	if len(types) == 0 || len(zones) == 0 {
		return nil, nil, errors.New("EC2 offered no instance type in any zone; check the region and the endpoint")
	}
	known := make(map[string]*instancetype.Info, len(previous))
	for i := range previous {
		known[previous[i].Name] = &previous[i]
	}
	for i := range types {
		t := &types[i]
		t.Zones = slices.Compact(slices.Sorted(slices.Values(zones[t.Name])))
		if old := known[t.Name]; old != nil {
			t.OnDemand, t.Spot = old.OnDemand, old.Spot
		}
	}
	slices.SortFunc(types, func(a, b instancetype.Info) int { return strings.Compare(a.Name, b.Name) })
	return types, sales, nil
}

const noPricingAPI = "This region has no Pricing API, so on-demand prices are unknown. Use spot capacity, or deploy in a region that has one."

func priceOnDemand(ctx context.Context, cloud Cloud, types []instancetype.Info, sales map[string]compute.Sale) (problem string) {
	prices, err := cloud.OnDemandPrices(ctx)
	for i := range types {
		t := &types[i]
		if !sales[t.Name].OnDemand {
			t.OnDemand = 0
		} else if price, ok := prices[t.Name]; ok {
			t.OnDemand = price
		}
	}
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return noPricingAPI
	case err == nil && len(prices) == 0:
		err = errors.New("the Pricing API listed none for this region")
	}
	return priceProblem("On-demand", "pricing:GetProducts", err)
}

// priceSpot takes nil sales to mean that whatever has a spot price is sold as spot.
func priceSpot(ctx context.Context, cloud Cloud, types []instancetype.Info, sales map[string]compute.Sale, now time.Time) (problem string) {
	prices, err := cloud.SpotPrices(ctx, now)
	if err == nil && len(prices) == 0 {
		err = errors.New("EC2 listed none")
	}
	for i := range types {
		t := &types[i]
		current := prices[t.Name]
		if err != nil {
			current = t.Spot
		}
		t.Spot = nil // The old map is shared with the previous catalog.
		if sales != nil && !sales[t.Name].Spot {
			continue
		}
		for _, zone := range t.Zones {
			if price, ok := current[zone]; ok {
				if t.Spot == nil {
					t.Spot = make(map[string]int64, len(t.Zones))
				}
				t.Spot[zone] = price
			}
		}
	}
	return priceProblem("Spot", "ec2:DescribeSpotPriceHistory", err)
}

func priceProblem(kind, action string, err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%s prices could not be refreshed, so any earlier ones stay in use (%v). "+
		"It is tried again every five minutes. If this lasts, check that the catalog function can reach and may call %s.", kind, err, action)
}
