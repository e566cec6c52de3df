package cloudprovider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// product is the part of a price list's document that matters here.
type product struct {
	Product struct {
		Attributes productAttributes
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit struct{ USD, CNY string }
			}
		}
	}
}

type productAttributes struct {
	InstanceType, OperatingSystem, VolumeAPIName string
	// UsageType is as on the bill, such as EUW2-EBS:VolumeUsage.gp3. Most regions add such a prefix.
	UsageType string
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

// productQuery selects the region's products of one service by their attributes.
type productQuery struct {
	service string
	terms   map[string]string
	// visit gets each product that has a price. It may get one twice.
	visit func(_ productAttributes, microdollars int64)
}

// readPriceList runs queries. The error is errors.ErrUnsupported where the partition has no Pricing API.
func (c *Client) readPriceList(ctx context.Context, queries ...productQuery) error {
	nearest := pricingRegion(c.deployment.Region)
	if nearest == "" {
		return fmt.Errorf("the Pricing API in %s: %w", c.deployment.Region, errors.ErrUnsupported)
	}
	err := c.readPriceListIn(ctx, nearest, queries)
	if err == nil || nearest != "ap-south-1" && nearest != "eu-central-1" {
		return err
	}
	// A policy that confines an account to some regions usually exempts us-east-1, the home of global services.
	if err := c.readPriceListIn(ctx, "us-east-1", queries); err != nil {
		return fmt.Errorf("in %s and in us-east-1: %w", nearest, err)
	}
	return nil
}

// readPriceListIn asks the Pricing API of one region.
func (c *Client) readPriceListIn(ctx context.Context, region string, queries []productQuery) error {
	client := pricing.NewFromConfig(c.config, func(o *pricing.Options) { o.Region = region })
	for _, q := range queries {
		if err := c.readProducts(ctx, client, q); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) readProducts(ctx context.Context, client *pricing.Client, q productQuery) error {
	match := func(field, value string) types.Filter {
		return types.Filter{Type: types.FilterTypeTermMatch, Field: &field, Value: &value}
	}
	in := &pricing.GetProductsInput{ServiceCode: &q.service, MaxResults: new(int32(100)), Filters: []types.Filter{match("regionCode", c.deployment.Region)}}
	for _, field := range slices.Sorted(maps.Keys(q.terms)) {
		in.Filters = append(in.Filters, match(field, q.terms[field]))
	}
	var unreadable error
	err := eachPage(ctx, pricing.NewGetProductsPaginator(client, in), func(page *pricing.GetProductsOutput) {
		for _, document := range page.PriceList {
			var p product
			if err := json.Unmarshal([]byte(document), &p); err != nil {
				unreadable = fmt.Errorf("pricing:GetProducts: reading a product: %w", err)
			} else if amount := p.price(); amount > 0 {
				q.visit(p.Product.Attributes, amount)
			}
		}
	})
	return cmp.Or(err, unreadable)
}
