package cloudprovider

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Impaired lists the account's running instances that fail a status check. Filters are joined by "and", so each check takes a call.
func (c *Client) Impaired(ctx context.Context) (ids []string, _ error) {
	for _, check := range []string{"system-status.status", "instance-status.status"} {
		in := &ec2.DescribeInstanceStatusInput{Filters: []types.Filter{filter(check, "impaired")}, MaxResults: new(int32(pageSize))}
		err := eachPage(ctx, ec2.NewDescribeInstanceStatusPaginator(c.ec2, in), func(page *ec2.DescribeInstanceStatusOutput) {
			for _, status := range page.InstanceStatuses {
				ids = append(ids, aws.ToString(status.InstanceId))
			}
		})
		if err != nil {
			return nil, fmt.Errorf("reading status checks: %w", err)
		}
	}
	return distinct(ids), nil
}
