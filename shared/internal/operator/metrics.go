package operator

import (
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// count emits a metric. CloudWatch bills one only for the hours in which it has data, so zeros are left out.
func (op *Operator) count(metric string, n int) {
	const line = `{"_aws":{"Timestamp":%[1]d,"CloudWatchMetrics":[{"Namespace":%[2]q,"Dimensions":[[%[3]q]],` +
		`"Metrics":[{"Name":%[4]q,"Unit":"Count"}]}]},%[3]q:%[5]q,%[4]q:%[6]d}` + "\n"
	if n > 0 {
		fmt.Fprintf(op.metrics, line, time.Now().UnixMilli(), deployment.MetricNamespace, deployment.MetricDimension, metric, op.env.Deployment.Name, n)
	}
}
