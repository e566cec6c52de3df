package account

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// Cluster is how an EKS cluster lets callers in, and whether EKS launches nodes for it.
type Cluster struct {
	// AccessEntries and ConfigMap are the two ways to sign in. The second is the aws-auth ConfigMap.
	AccessEntries, ConfigMap bool
	AutoMode                 bool
}

// Cluster describes a cluster.
func (c *Client) Cluster(ctx context.Context, name string) (Cluster, error) {
	out, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return Cluster{}, err
	}
	mode := ekstypes.AuthenticationModeConfigMap
	if access := out.Cluster.AccessConfig; access != nil {
		mode = access.AuthenticationMode
	}
	return Cluster{
		AccessEntries: mode != ekstypes.AuthenticationModeConfigMap, ConfigMap: mode != ekstypes.AuthenticationModeApi,
		AutoMode: out.Cluster.ComputeConfig != nil && aws.ToBool(out.Cluster.ComputeConfig.Enabled),
	}, nil
}

// Principals lists the ARNs that have an access entry in a cluster.
func (c *Client) Principals(ctx context.Context, cluster string) (arns []string, _ error) {
	for pages := eks.NewListAccessEntriesPaginator(c.eks, &eks.ListAccessEntriesInput{ClusterName: &cluster}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		arns = append(arns, page.AccessEntries...)
	}
	return arns, nil
}

// AccessEntry is what a principal signs in to a cluster as.
type AccessEntry struct {
	// Type is STANDARD, or for a node's role one such as EC2_LINUX.
	Type   string
	Groups []string
}

// AccessEntry describes the entry of one of a cluster's Principals.
func (c *Client) AccessEntry(ctx context.Context, cluster, principal string) (AccessEntry, error) {
	out, err := c.eks.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &cluster, PrincipalArn: &principal})
	if err != nil {
		return AccessEntry{}, err
	}
	return AccessEntry{Type: aws.ToString(out.AccessEntry.Type), Groups: out.AccessEntry.KubernetesGroups}, nil
}
