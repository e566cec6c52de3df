package cloudprovider

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/userdata"
)

// Cluster returns what a machine needs to join the deployment's EKS cluster.
// A cluster that is missing, or has no endpoint yet, is compute.ErrNotFound.
func (c *Client) Cluster(ctx context.Context) (userdata.Cluster, error) {
	out, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.deployment.Cluster})
	if err = translate(err); err != nil && refusal(err).Code != codeClusterUnknown {
		return userdata.Cluster{}, err
	}
	cluster := value(value(out).Cluster)
	if value(cluster.Endpoint) == "" {
		return userdata.Cluster{}, compute.ErrNotFound
	}
	network := value(cluster.KubernetesNetworkConfig)
	return userdata.Cluster{
		Name:        c.deployment.Cluster,
		Endpoint:    value(cluster.Endpoint),
		CA:          value(value(cluster.CertificateAuthority).Data),
		Version:     value(cluster.Version),
		ServiceCIDR: cmp.Or(value(network.ServiceIpv6Cidr), value(network.ServiceIpv4Cidr)),
		IPv6:        network.IpFamily == types.IpFamilyIpv6,
	}, nil
}
