package account

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/savingsplans"
	"github.com/aws/aws-sdk-go-v2/service/savingsplans/types"

	"github.com/fleetwright/fleetwright/shared/api"
)

// SavingsPlan is a plan of the caller's own account that applies to EC2 in the client's region.
type SavingsPlan struct {
	ID string
	// Family is empty for a Compute Savings Plan.
	Family string
	// Commitment is in dollars an hour.
	Commitment api.Price
	Active     bool
	End        time.Time
}

// SavingsPlans returns the active plans and those that have ended.
func (c *Client) SavingsPlans(ctx context.Context) (plans []SavingsPlan, _ error) {
	in := &savingsplans.DescribeSavingsPlansInput{States: []types.SavingsPlanState{types.SavingsPlanStateActive, types.SavingsPlanStateRetired}}
	for {
		page, err := c.plans.DescribeSavingsPlans(ctx, in)
		if err != nil {
			return nil, err
		}
		for _, p := range page.SavingsPlans {
			inRegion := p.SavingsPlanType == types.SavingsPlanTypeEc2Instance && aws.ToString(p.Region) == c.region
			if p.SavingsPlanType != types.SavingsPlanTypeCompute && !inRegion {
				continue
			}
			commitment, err := api.ParsePrice(aws.ToString(p.Commitment))
			if err != nil {
				return nil, fmt.Errorf("the commitment of Savings Plan %s: %w", aws.ToString(p.SavingsPlanId), err)
			}
			end, _ := time.Parse(time.RFC3339, aws.ToString(p.End)) // it is only shown
			plans = append(plans, SavingsPlan{
				ID: aws.ToString(p.SavingsPlanId), Family: aws.ToString(p.Ec2InstanceFamily), Commitment: commitment,
				Active: p.State == types.SavingsPlanStateActive, End: end,
			})
		}
		if in.NextToken = page.NextToken; aws.ToString(in.NextToken) == "" {
			return plans, nil
		}
	}
}

// SavingsPlanRates returns a plan's rates for Linux on shared hardware in the region, by instance type.
func (c *Client) SavingsPlanRates(ctx context.Context, id string) (map[string]api.Price, error) {
	in := &savingsplans.DescribeSavingsPlanRatesInput{SavingsPlanId: &id, Filters: []types.SavingsPlanRateFilter{
		{Name: types.SavingsPlanRateFilterNameRegion, Values: []string{c.region}},
		{Name: types.SavingsPlanRateFilterNameProductDescription, Values: []string{"Linux/UNIX"}},
		{Name: types.SavingsPlanRateFilterNameTenancy, Values: []string{"shared"}},
	}}
	rates := map[string]api.Price{}
	for {
		page, err := c.plans.DescribeSavingsPlanRates(ctx, in)
		if err != nil {
			return nil, err
		}
		for _, r := range page.SearchResults {
			_, instanceType, running := strings.Cut(aws.ToString(r.UsageType), "BoxUsage:") // the others are for reservations and hosts
			if rate, err := api.ParsePrice(aws.ToString(r.Rate)); running && err == nil {
				rates[instanceType] = rate
			}
		}
		if in.NextToken = page.NextToken; aws.ToString(in.NextToken) == "" {
			return rates, nil
		}
	}
}
