package cloudprovider

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

// Ownerships describes instances, with whose they are. Those that EC2 does not know are absent.
func (c *Client) Ownerships(ctx context.Context, ids []string) (map[string]compute.Ownership, error) {
	found := map[string]compute.Ownership{}
	err := c.eachByID(ctx, ids, func(i *types.Instance) {
		found[value(i.InstanceId)] = compute.Ownership{Instance: instanceOf(i), Karpenter: c.isKarpenters(i), Deployment: tagValue(i.Tags, tags.Deployment)}
	})
	return found, err
}

// KarpenterInstances lists the cluster's instances that have Karpenter's tags, and are not yet on their way out.
func (c *Client) KarpenterInstances(ctx context.Context) (ids []string, _ error) {
	err := c.eachInstance(ctx, []types.Filter{filter("tag:"+karpenter.TagCluster, c.deployment.Cluster)}, func(i *types.Instance) {
		if c.isKarpenters(i) && !leaving(i) {
			ids = append(ids, value(i.InstanceId))
		}
	})
	return ids, err
}

func (c *Client) isKarpenters(i *types.Instance) bool {
	hasPool := slices.ContainsFunc(i.Tags, func(t types.Tag) bool { return value(t.Key) == karpenter.TagNodePool }) // it is empty for a NodeClaim that names none
	return hasPool && tagValue(i.Tags, karpenter.TagCluster) == c.deployment.Cluster && tagValue(i.Tags, karpenter.TagNodeClass) != ""
}

// Own gives instances of Karpenter's the deployment's ownership tags. IAM refuses it for any other.
func (c *Client) Own(ctx context.Context, ids []string, class, pool string) error {
	set := tags.Set{tags.Deployment: c.deployment.Name, tags.NodeClass: class, tags.NodePool: pool}
	for batch := range slices.Chunk(ids, idsPerChange) {
		if _, err := c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: batch, Tags: tagList(set)}); err != nil {
			return translate(err)
		}
	}
	return nil
}

// Disown takes the ownership tags off those of the instances that have both them and the tags of Karpenter.
func (c *Client) Disown(ctx context.Context, ids []string) error {
	var ours []string
	err := c.eachByID(ctx, ids, func(i *types.Instance) {
		if c.owns(i.Tags) && c.isKarpenters(i) && !leaving(i) {
			ours = append(ours, value(i.InstanceId))
		}
	})
	if err != nil {
		return err
	}
	keys := []types.Tag{{Key: new(tags.Deployment)}, {Key: new(tags.NodeClass)}, {Key: new(tags.NodePool)}, {Key: new(tags.Launch)}}
	for batch := range slices.Chunk(ours, idsPerChange) {
		if _, err := c.ec2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: batch, Tags: keys}); err != nil {
			return translate(err)
		}
	}
	return nil
}
