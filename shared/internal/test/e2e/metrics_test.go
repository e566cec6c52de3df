package e2e

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/operator"
)

func TestALaunchIsCountedInEmbeddedMetricFormat(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		var lines bytes.Buffer
		w.Upgrade(operator.Options{Metrics: &lines})
		w.apply(class(), pool(), request("job", "count: 3"))
		var got struct {
			AWS struct {
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
			Deployment       string
			MachinesLaunched int
		}
		if err := json.Unmarshal(lines.Bytes(), &got); err != nil {
			t.Fatalf("%v, want one line:\n%s", err, &lines)
		}
		directive := got.AWS.CloudWatchMetrics[0]
		want(t, "the metric", directive.Namespace+" "+directive.Dimensions[0][0]+" "+directive.Metrics[0].Name, "Fleetwright Deployment MachinesLaunched")
		want(t, "the dimension", got.Deployment, "demo")
		want(t, "the value", got.MachinesLaunched, 3)
	})
}
