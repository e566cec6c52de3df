package resolve

import (
	"context"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// findCluster refreshes the cluster's facts. Custom classes get them too, since
// an IPv6 cluster changes their network interfaces.
func (p *resolution) findCluster(ctx context.Context) {
	if p.Deployment.Cluster == "" || p.spec.LaunchTemplate != "" {
		p.class.Cluster = nil
		return
	}
	switch cluster, err := p.Cloud.Cluster(ctx); {
	case errors.Is(err, compute.ErrNotFound):
		p.class.Cluster = nil
	case err != nil:
		p.clusterErr = err
		p.errs = append(p.errs, fmt.Errorf("describing cluster %q: %w", p.Deployment.Cluster, err))
	default:
		p.class.Cluster = &cluster
	}
}

// noCluster says why there is no cluster to join, and the ways out.
func (p *resolution) noCluster() string {
	if p.Deployment.Cluster == "" {
		return "this deployment has no EKS cluster, so only launchTemplate classes, and amiFamily: Custom without an alias, can be ready; " +
			"use one of those, or deploy with " + deployment.ClusterVariable + " set"
	}
	return fmt.Sprintf("EKS cluster %q does not exist in %s, or is still being created; wait for it, or deploy with %s corrected",
		p.Deployment.Cluster, p.Deployment.Region, deployment.ClusterVariable)
}
