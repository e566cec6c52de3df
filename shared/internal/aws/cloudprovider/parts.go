package cloudprovider

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// PartsOf returns the volumes and the first interface that came with an instance, and not what a CSI or CNI driver attached later.
func (c *Client) PartsOf(ctx context.Context, instanceID string) (compute.Parts, error) {
	attached := filter("attachment.instance-id", instanceID)
	return c.parts(ctx,
		[]types.Filter{attached, filter("attachment.delete-on-termination", "true")},
		[]types.Filter{attached, filter("attachment.device-index", "0")})
}

// PartsTagged returns the deployment's volumes and interfaces that have a tag.
func (c *Client) PartsTagged(ctx context.Context, key, value string) (compute.Parts, error) {
	filters := []types.Filter{c.ownership(), filter("tag:"+key, value)}
	return c.parts(ctx, filters, filters)
}

func (c *Client) parts(ctx context.Context, ofVolumes, ofInterfaces []types.Filter) (parts compute.Parts, err error) {
	volumes := ec2.NewDescribeVolumesPaginator(c.ec2, &ec2.DescribeVolumesInput{Filters: ofVolumes})
	err = eachPage(ctx, volumes, func(page *ec2.DescribeVolumesOutput) {
		for _, v := range page.Volumes {
			parts.Volumes = append(parts.Volumes, partOf(v.VolumeId, v.Tags))
		}
	})
	if err != nil {
		return parts, err
	}
	interfaces := ec2.NewDescribeNetworkInterfacesPaginator(c.ec2, &ec2.DescribeNetworkInterfacesInput{Filters: ofInterfaces})
	err = eachPage(ctx, interfaces, func(page *ec2.DescribeNetworkInterfacesOutput) {
		for _, i := range page.NetworkInterfaces {
			parts.Interfaces = append(parts.Interfaces, partOf(i.NetworkInterfaceId, i.TagSet))
		}
	})
	return parts, err
}

func partOf(id *string, list []types.Tag) compute.Part {
	part := compute.Part{ID: value(id), Tags: tags.Set{}}
	for _, tag := range list {
		part.Tags[value(tag.Key)] = value(tag.Value)
	}
	return part
}
