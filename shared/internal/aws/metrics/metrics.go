// Package metrics writes a deployment's metrics as log lines, which CloudWatch reads.
package metrics

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// Metric is one metric's values in one invocation.
type Metric struct {
	Name   string
	Unit   string
	values []float64
}

// Count is a number of things.
func Count(name string, n int) Metric { return Metric{name, "Count", []float64{float64(n)}} }

// Percent is a share.
func Percent(name string, percent float64) Metric { return Metric{name, "Percent", []float64{percent}} }

// Seconds is some spans of time.
func Seconds(name string, times ...time.Duration) Metric {
	const mostValues = 100 // CloudWatch's limit
	m := Metric{Name: name, Unit: "Seconds"}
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
	Metrics    []Metric
}

// Writer writes one deployment's metrics.
type Writer struct {
	// Out may be nil.
	Out        io.Writer
	Deployment string
}

// Emit writes a line for each metric, in CloudWatch's embedded metric format. A metric
// is billed only for the hours in which it has data, so zeros are left out.
func (w Writer) Emit(metrics ...Metric) {
	for _, m := range metrics {
		if w.Out == nil || len(m.values) == 0 || slices.Max(m.values) == 0 {
			continue
		}
		set := metricSet{deployment.MetricNamespace, [][]string{{deployment.MetricDimension}}, []Metric{m}}
		line := map[string]any{ // the format makes names of its own fields
			"_aws":                     directive{time.Now().UnixMilli(), []metricSet{set}},
			deployment.MetricDimension: w.Deployment,
			m.Name:                     m.values,
		}
		if len(m.values) == 1 {
			line[m.Name] = m.values[0]
		}
		_ = json.NewEncoder(w.Out).Encode(line) // a lost metric is not worth failing for
	}
}
