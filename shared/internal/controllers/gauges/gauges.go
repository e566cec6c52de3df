// Package gauges reads the levels that the sweep sends to CloudWatch each minute.
package gauges

import (
	"context"

	"github.com/fleetwright/fleetwright/shared/internal/aws/metrics"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// leastLimitUse keeps a deployment that is far from its limits from paying for that metric all month.
const leastLimitUse = 50

// Read returns what it could read, even with an error.
func Read(ctx context.Context, table *store.Store, config *state.Snapshot) ([]metrics.Metric, error) {
	var all []metrics.Metric
	if use := limitUse(config); use >= leastLimitUse {
		all = append(all, metrics.Percent(deployment.MetricLimitUse, use))
	}
	if config.Catalog().Pods {
		all = append(all, metrics.Count(deployment.MetricPendingPods, config.Cluster().Pending))
	}
	stuck, err := table.StuckDrains(ctx, config)
	return append(all, metrics.Count(deployment.MetricStuckDrains, len(stuck))), err
}

// limitUse is the greatest share, in percent, that is used of any limit of a pool or a quota. A limit of zero is a pause, and is left out.
func limitUse(config *state.Snapshot) (most float64) {
	for _, p := range config.AllPools() {
		for _, l := range config.LimitsOn(p) {
			for n, limit := range resources.Limits(l.Spec) {
				var used int64
				for _, u := range l.Usages {
					used += u.Used[n]
				}
				if limit > 0 && limit != resources.Unlimited {
					most = max(most, 100*float64(used)/float64(limit))
				}
			}
		}
	}
	return most
}
