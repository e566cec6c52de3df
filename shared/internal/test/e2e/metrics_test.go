package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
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
		if err := json.NewDecoder(&lines).Decode(&got); err != nil {
			t.Fatalf("%v:\n%s", err, &lines)
		}
		directive := got.AWS.CloudWatchMetrics[0]
		want(t, "the metric", directive.Namespace+" "+directive.Dimensions[0][0]+" "+directive.Metrics[0].Name, "Fleetwright Deployment MachinesLaunched")
		want(t, "the dimension", got.Deployment, "demo")
		want(t, "the value", got.MachinesLaunched, 3)
	})
}

func TestDelaysAndConflictsAreMetrics(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool("limits: {nodes: 1}"))
		var lines bytes.Buffer
		w.Upgrade(operator.Options{Metrics: &lines})
		w.on("TransactWriteItems", func(_ awssim.Call, serve func() *http.Response) (*http.Response, error) {
			w.touchUsage("default")
			w.slow("CreateFleet", "", 2*time.Second)
			return serve(), nil
		})
		w.send(request("job", "count: 2"))
		time.Sleep(3 * time.Second)
		w.Advance(time.Minute)
		wantText(t, lines.String(), `"QueueDelay":3,`, `"TimeToLaunch":2`, `"Conflicts":1,`, `"OldestPendingRequest":5`)
	})
}
