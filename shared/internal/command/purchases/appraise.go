package purchases

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Appraise fills in the amount and the discount of each purchase, which takes the region's on-demand prices.
func (r Reader) Appraise(ctx context.Context, all []*Purchase) error {
	if len(all) == 0 {
		return nil
	}
	linux, err := r.Cloud.OnDemandPrices(ctx)
	if err != nil {
		return fmt.Errorf("reading on-demand prices: %w", err)
	}
	windows := sync.OnceValues(func() (map[string]int64, error) { return r.Cloud.LicensedPrices(ctx, api.WindowsLicense) })
	for _, p := range all {
		switch {
		case len(p.reserved) == 0:
			err = r.appraisePlan(ctx, p, linux)
		case p.reserved[0].Platform == "Windows":
			var licensed map[string]int64
			if licensed, err = windows(); err == nil {
				err = p.appraiseReserved(linux, licensed)
			}
		default:
			err = p.appraiseReserved(linux, linux)
		}
		if err != nil {
			return fmt.Errorf("working out the discount of %s: %w", p.Name, err)
		}
	}
	return nil
}

// appraisePlan takes the median of the plan's discounts, which differ from type to type.
func (r Reader) appraisePlan(ctx context.Context, p *Purchase, onDemand map[string]int64) error {
	rates, err := r.Account.SavingsPlanRates(ctx, p.plan.ID)
	if err != nil {
		return err
	}
	var discounts []float64
	for instanceType, rate := range rates {
		if list := onDemand[instanceType]; list > 0 {
			discounts = append(discounts, 1-float64(rate)/float64(list))
		}
	}
	if len(discounts) == 0 {
		return errors.New("it has no rate for any type that the region has a price for")
	}
	slices.Sort(discounts)
	p.HourlyCommitment, p.Discount = p.plan.Commitment, percent(discounts[len(discounts)/2])
	return nil
}

// appraiseReserved derives the amount from the rounded discount, so that the two cover just the instances that are reserved.
func (p *Purchase) appraiseReserved(linux, withLicense map[string]int64) error {
	var list, license, paid float64
	for _, r := range p.reserved {
		if linux[r.InstanceType] == 0 {
			return fmt.Errorf("%s has no on-demand price", r.InstanceType)
		}
		count := float64(r.Count)
		list += count * float64(linux[r.InstanceType])
		license += count * float64(max(withLicense[r.InstanceType]-linux[r.InstanceType], 0))
		paid += count * float64(r.Hourly)
	}
	p.Discount = percent(1 - (paid-license)/list)
	p.HourlyCommitment = api.Price(math.Ceil(list*(1-p.Discount.Fraction()) + license))
	return nil
}

// percent rounds a discount to a tenth of a percent, within what a Pricing takes.
func percent(fraction float64) api.Percent {
	tenths := min(max(math.Round(fraction*1000), 0), 999)
	return api.Percent(strconv.FormatFloat(tenths/10, 'f', -1, 64) + "%")
}
