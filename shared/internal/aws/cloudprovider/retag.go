package cloudprovider

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// Retag sets and removes tags on those of the instances that are the deployment's,
// and on their volumes that are. An instance that EC2 does not show may only be
// new, so after doing the rest Retag returns compute.ErrNotFound, to be called again.
func (c *Client) Retag(ctx context.Context, ids []string, set tags.Set, remove []string) error {
	var stale []types.Tag
	for _, key := range distinct(remove) {
		if _, kept := set[key]; !kept {
			stale = append(stale, types.Tag{Key: &key})
		}
	}
	if len(set) == 0 && len(stale) == 0 {
		return nil
	}

	var instances []string
	unseen := len(distinct(ids))
	err := c.eachByID(ctx, ids, func(i *types.Instance) {
		unseen--
		if c.owns(i.Tags) && !leaving(i) {
			instances = append(instances, value(i.InstanceId))
		}
	})
	if err != nil {
		return err
	}
	volumes, err := c.ownedVolumes(ctx, instances)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(slices.Concat(instances, volumes), idsPerChange) {
		// Removal comes first, to make room under the limit of 50.
		// It is skipped when empty, which EC2 would read as every tag.
		if len(stale) > 0 {
			if _, err := c.ec2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: batch, Tags: stale}); err != nil {
				return translate(err)
			}
		}
		if len(set) > 0 {
			if _, err := c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: batch, Tags: tagList(set)}); err != nil {
				return translate(err)
			}
		}
	}
	if unseen > 0 {
		return fmt.Errorf("%d of the instances to retag: %w", unseen, compute.ErrNotFound)
	}
	return nil
}

func (c *Client) ownedVolumes(ctx context.Context, instances []string) ([]string, error) {
	var ids []string
	for batch := range slices.Chunk(instances, idsPerFilter) {
		in := &ec2.DescribeVolumesInput{
			Filters:    []types.Filter{c.ownership(), filter("attachment.instance-id", batch...)},
			MaxResults: new(int32(500)),
		}
		err := eachPage(ctx, ec2.NewDescribeVolumesPaginator(c.ec2, in), func(page *ec2.DescribeVolumesOutput) {
			for _, volume := range page.Volumes {
				if c.owns(volume.Tags) {
					ids = append(ids, value(volume.VolumeId))
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}
