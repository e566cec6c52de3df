package cloudprovider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/fleetwright/fleetwright/shared/api"
)

// pricingRegion returns the nearest region that serves the Pricing API, or "" in a partition that has none.
func pricingRegion(region string) string {
	switch area, _, _ := strings.Cut(region, "-"); {
	case strings.Contains(region, "-gov-"), strings.Contains(region, "-iso"):
		return ""
	case area == "ap":
		return "ap-south-1"
	case area == "eu":
		return "eu-central-1"
	case area == "eusc":
		return "eusc-de-east-1"
	case area == "cn":
		return "cn-northwest-1"
	}
	return "us-east-1"
}

// OnDemandPrices returns Linux prices by instance type, in microdollars an hour (in
// China, millionths of a yuan). With an error it also returns those that it did read.
// The error is errors.ErrUnsupported where the partition has no Pricing API.
func (c *Client) OnDemandPrices(ctx context.Context) (map[string]int64, error) {
	nearest := pricingRegion(c.deployment.Region)
	if nearest == "" {
		return nil, fmt.Errorf("the Pricing API in %s: %w", c.deployment.Region, errors.ErrUnsupported)
	}
	prices := map[string]int64{}
	err := c.readPrices(ctx, nearest, prices)
	if err != nil && (nearest == "ap-south-1" || nearest == "eu-central-1") {
		// A policy that confines an account to some regions usually exempts us-east-1, the home of global services.
		if fallbackErr := c.readPrices(ctx, "us-east-1", prices); fallbackErr != nil {
			return prices, fmt.Errorf("in %s and in us-east-1: %w", nearest, fallbackErr)
		}
		return prices, nil
	}
	return prices, err
}

// readPrices asks the Pricing API of one region.
func (c *Client) readPrices(ctx context.Context, region string, prices map[string]int64) error {
	client := pricing.NewFromConfig(c.config, func(o *pricing.Options) { o.Region = region })
	if err := c.readProducts(ctx, client, "Shared", "Compute Instance", prices); err != nil {
		return err
	}
	// Bare metal is listed only as dedicated.
	return c.readProducts(ctx, client, "Dedicated", "Compute Instance (bare metal)", prices)
}

func (c *Client) readProducts(ctx context.Context, client *pricing.Client, tenancy, family string, prices map[string]int64) error {
	match := func(field, value string) types.Filter {
		return types.Filter{Type: types.FilterTypeTermMatch, Field: &field, Value: &value}
	}
	in := &pricing.GetProductsInput{
		ServiceCode: new("AmazonEC2"),
		MaxResults:  new(int32(100)),
		Filters: []types.Filter{
			match("regionCode", c.deployment.Region), match("operatingSystem", "Linux"), match("preInstalledSw", "NA"),
			match("capacitystatus", "Used"), match("marketoption", "OnDemand"),
			match("tenancy", tenancy), match("productFamily", family),
		},
	}
	var unreadable error
	err := eachPage(ctx, pricing.NewGetProductsPaginator(client, in), func(page *pricing.GetProductsOutput) {
		for _, document := range page.PriceList {
			var p product
			if err := json.Unmarshal([]byte(document), &p); err != nil {
				unreadable = fmt.Errorf("pricing:GetProducts: reading a product: %w", err)
			} else if price := p.price(); price > 0 {
				prices[p.Product.Attributes.InstanceType] = price
			}
		}
	})
	return cmp.Or(err, unreadable)
}

// product is the part of a price list's document that matters here.
type product struct {
	Product struct {
		Attributes struct{ InstanceType string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit struct{ USD, CNY string }
			}
		}
	}
}

// price is the highest of the product's rates, so that a limit errs on the safe side.
func (p *product) price() (highest int64) {
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if rate, err := api.ParsePrice(cmp.Or(dimension.PricePerUnit.USD, dimension.PricePerUnit.CNY)); err == nil {
				highest = max(highest, int64(rate))
			}
		}
	}
	return highest
}

// SpotPrices returns the Linux prices in force at a time, by instance type and zone, in microdollars an hour.
func (c *Client) SpotPrices(ctx context.Context, now time.Time) (map[string]map[string]int64, error) {
	prices := map[string]map[string]int64{}
	since := map[[2]string]time.Time{}
	in := &ec2.DescribeSpotPriceHistoryInput{
		StartTime:           &now,
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		MaxResults:          new(int32(pageSize)),
	}
	err := eachPage(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(c.ec2, in), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, record := range page.SpotPriceHistory {
			name, zone, at := string(record.InstanceType), value(record.AvailabilityZone), value(record.Timestamp)
			price, err := api.ParsePrice(value(record.SpotPrice))
			if err != nil || price == 0 || at.Before(since[[2]string{name, zone}]) {
				continue
			}
			if prices[name] == nil {
				prices[name] = map[string]int64{}
			}
			prices[name][zone], since[[2]string{name, zone}] = int64(price), at
		}
	})
	if err != nil {
		return nil, err
	}
	return prices, nil
}
