package cloudprovider

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	arc "github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
)

// ZonalShifts lists the shifts and autoshifts that apply to the deployment's cluster. ARC is asked only if the cluster has zonal shift enabled.
func (c *Client) ZonalShifts(ctx context.Context) (shifts []compute.ZonalShift, _ error) {
	described, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.deployment.Cluster})
	if _, gone := errors.AsType[*ekstypes.ResourceNotFoundException](err); err != nil && !gone {
		return nil, fmt.Errorf("describing cluster %q: %w", c.deployment.Cluster, err)
	}
	cluster := value(value(described).Cluster)
	if !value(value(cluster.ZonalShiftConfig).Enabled) {
		return nil, nil
	}
	out, err := arczonalshift.NewFromConfig(c.config).GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: cluster.Arn})
	if _, unregistered := errors.AsType[*arc.ResourceNotFoundException](err); err != nil && !unregistered {
		return nil, fmt.Errorf("reading the zonal shifts of cluster %q: %w", c.deployment.Cluster, err)
	}
	for _, s := range value(out).ZonalShifts {
		if s.AppliedStatus == arc.AppliedStatusApplied {
			shifts = append(shifts, compute.ZonalShift{ZoneID: value(s.AwayFrom), Until: value(s.ExpiryTime).UTC()})
		}
	}
	for _, s := range value(out).Autoshifts {
		if s.AppliedStatus == arc.AutoshiftAppliedStatusApplied {
			shifts = append(shifts, compute.ZonalShift{ZoneID: value(s.AwayFrom), Auto: true})
		}
	}
	return shifts, nil
}
