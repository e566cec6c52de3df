package cloudprovider

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/api"
)

// ReservedInstances is one active purchase of Reserved Instances.
type ReservedInstances struct {
	InstanceType string
	Count        int
	// Zone is empty for those of the whole region.
	Zone string
	// Platform is as EC2 names it, such as Linux/UNIX or Windows.
	Platform  string
	Dedicated bool
	// Hourly is what each costs, with its upfront payment spread over its term.
	Hourly api.Price
	End    time.Time
}

// ReservedInstances returns the account's, in the region. Only the command line calls it.
func (c *Client) ReservedInstances(ctx context.Context) (all []ReservedInstances, _ error) {
	out, err := c.ec2.DescribeReservedInstances(ctx, &ec2.DescribeReservedInstancesInput{Filters: []types.Filter{filter("state", "active")}})
	if err != nil {
		return nil, translate(err)
	}
	for _, r := range out.ReservedInstances {
		hours := float64(max(value(r.Duration), 1)) / time.Hour.Seconds()
		dollars := float64(value(r.FixedPrice))/hours + float64(value(r.UsagePrice))
		for _, charge := range r.RecurringCharges {
			dollars += value(charge.Amount) // hourly is the only frequency
		}
		all = append(all, ReservedInstances{
			InstanceType: string(r.InstanceType), Count: int(value(r.InstanceCount)), Zone: value(r.AvailabilityZone),
			Platform: strings.TrimSuffix(string(r.ProductDescription), " (Amazon VPC)"), Dedicated: r.InstanceTenancy == types.TenancyDedicated,
			Hourly: api.Price(math.Round(dollars * float64(api.Dollar))), End: value(r.End),
		})
	}
	return all, nil
}
