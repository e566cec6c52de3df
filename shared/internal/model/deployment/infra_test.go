package deployment_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
)

var update = flag.Bool("update", false, "rewrite infra/topology.json")

// Go does not let infra import this package, so it embeds a copy.
func TestTheConstructsTopologyIsCurrent(t *testing.T) {
	const path = "../../../../infra/topology.json"
	type object = map[string]any
	d := deployment.Deployment{Name: "{name}", Region: "{region}"}
	queues := map[deployment.Queue]string{deployment.DeadQueue: d.QueueName(deployment.DeadQueue)}
	for _, f := range deployment.Functions(deployment.Features()...) {
		if f.Queue != "" {
			queues[f.Queue] = d.QueueName(f.Queue)
		}
	}
	want, err := json.MarshalIndent(object{
		"DefaultName": deployment.DefaultName, "NamePattern": deployment.NamePattern,
		"NameVariable": deployment.NameVariable, "ClusterVariable": deployment.ClusterVariable, "PodsVariable": deployment.PodsVariable,
		"KubernetesGroup": kube.Group, "Prefix": d.Prefix(), "ProfilePath": d.ProfilePath(), "OwnerTag": tags.Deployment,
		"Queues": queues, "BatchSize": deployment.BatchSize, "MaxReceiveCount": deployment.MaxReceiveCount,
		"VisibilityFactor": deployment.VisibilityFactor, "Retention": deployment.Retention,
		"Functions": deployment.Functions(deployment.Features()...), "Rules": deployment.Rules(deployment.Features()...),
		"GitHub": object{"SecretsTable": d.SecretsTable(), "Partitions": deployment.GitHubPartitions, "Parameters": d.GitHubParameters()},
		"Table": object{
			"PartitionKey": deployment.PartitionKey, "SortKey": deployment.SortKey, "TTL": deployment.TTL,
			"DueIndex": deployment.DueIndex, "DueShard": deployment.DueShard, "Due": deployment.Due,
		},
		"Metrics": object{
			"Namespace": deployment.MetricNamespace, "Dimension": deployment.MetricDimension,
			"Launched": deployment.MetricLaunched, "Failures": deployment.MetricFailures, "Conflicts": deployment.MetricConflicts,
			"QueueDelay": deployment.MetricQueueDelay, "TimeToLaunch": deployment.MetricTimeToLaunch, "OldestPending": deployment.MetricOldestPending,
			"StuckJobs": deployment.MetricStuckJobs, "LimitUse": deployment.MetricLimitUse, "PendingPods": deployment.MetricPendingPods,
			"TimeToNode": deployment.MetricTimeToNode, "StuckDrains": deployment.MetricStuckDrains,
		},
	}, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("infra/topology.json is stale; run go generate ./infra (-want +got):\n%s", diff)
	}
}
