package operator

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// metric is one metric's values in one invocation.
type metric struct {
	Name   string
	Unit   string
	values []float64
}

func count(name string, n int) metric { return metric{name, "Count", []float64{float64(n)}} }

func seconds(name string, times ...time.Duration) metric {
	const mostValues = 100 // CloudWatch's limit
	m := metric{Name: name, Unit: "Seconds"}
	for _, d := range times[:min(len(times), mostValues)] {
		m.values = append(m.values, d.Seconds())
	}
	return m
}

// directive tells CloudWatch which fields of a log line are metrics.
type directive struct {
	Timestamp         int64
	CloudWatchMetrics []metricSet
}

type metricSet struct {
	Namespace  string
	Dimensions [][]string
	Metrics    []metric
}

// emit writes a line for each metric, in CloudWatch's embedded metric format. A metric
// is billed only for the hours in which it has data, so zeros are left out.
func (op *Operator) emit(metrics ...metric) {
	for _, m := range metrics {
		if len(m.values) == 0 || slices.Max(m.values) == 0 {
			continue
		}
		set := metricSet{deployment.MetricNamespace, [][]string{{deployment.MetricDimension}}, []metric{m}}
		line := map[string]any{ // the format makes names of its own fields
			"_aws":                     directive{time.Now().UnixMilli(), []metricSet{set}},
			deployment.MetricDimension: op.env.Deployment.Name,
			m.Name:                     m.values,
		}
		if len(m.values) == 1 {
			line[m.Name] = m.values[0]
		}
		_ = json.NewEncoder(op.metrics).Encode(line) // a lost metric is not worth failing for
	}
}
