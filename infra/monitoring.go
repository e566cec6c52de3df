package infra

import (
	"strings"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
)

// MetricLaunched counts the machines launched.
func (f *Fleetwright) MetricLaunched() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.Launched)
}

// MetricFailures counts the messages that a worker handed back to be tried again.
func (f *Fleetwright) MetricFailures() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.Failures)
}

// MetricSweeps counts the runs of the sweep, one a minute. It is Lambda's own metric, which is free.
func (f *Fleetwright) MetricSweeps() awscloudwatch.Metric {
	return f.Functions["sweep"].MetricInvocations(nil)
}

func (f *Fleetwright) metric(name string) awscloudwatch.Metric {
	m := f.topology.Metrics
	return awscloudwatch.NewMetric(&awscloudwatch.MetricProps{
		Namespace: &m.Namespace, MetricName: &name, Statistic: new("Sum"),
		DimensionsMap: &map[string]*string{m.Dimension: new(f.Name())},
	})
}

// addAlarms watches few metrics, since each is billed, idle or not. All have
// periods of five minutes. A queue's worker that crashes shows as old messages.
func (f *Fleetwright) addAlarms() {
	add := func(name, description string, props awscloudwatch.AlarmProps) {
		props.AlarmName, props.AlarmDescription = f.named(name), &description
		if props.TreatMissingData == "" {
			props.TreatMissingData = awscloudwatch.TreatMissingData_NOT_BREACHING
		}
		f.Alarms = append(f.Alarms, awscloudwatch.NewAlarm(f.Construct, &name, &props))
	}
	add("dead-letters", "Messages were rejected or kept failing. Read the dead queue: a rejected one has the attribute reason.", awscloudwatch.AlarmProps{
		Metric: f.Queues[DeadQueue].MetricApproximateNumberOfMessagesVisible(nil), Threshold: new(1.0), EvaluationPeriods: new(1.0),
	})
	ages := map[string]awscloudwatch.IMetric{}
	var queues []string
	for _, fn := range f.topology.Functions {
		if fn.Queue != "" {
			queues = append(queues, string(fn.Queue))
			ages[string(fn.Queue)] = f.Queues[fn.Queue].MetricApproximateAgeOfOldestMessage(nil)
		}
	}
	add("old-messages", "A message has waited too long for a worker. Check the functions' logs and throttles.", awscloudwatch.AlarmProps{
		Metric: awscloudwatch.NewMathExpression(&awscloudwatch.MathExpressionProps{
			Expression: new("MAX([" + strings.Join(queues, ", ") + "])"), UsingMetrics: &ages,
		}),
		// Longer than the longest delay of a message, and than one retry.
		Threshold: new((20 * time.Minute).Seconds()), EvaluationPeriods: new(1.0),
	})
	add("worker-errors", "Workers keep failing. Their logs say why.", awscloudwatch.AlarmProps{
		Metric: awscloudwatch.NewMathExpression(&awscloudwatch.MathExpressionProps{
			Expression:   new("FILL(messages, 0) + FILL(sweeps, 0)"),
			UsingMetrics: &map[string]awscloudwatch.IMetric{"messages": f.MetricFailures(), "sweeps": f.Functions["sweep"].MetricErrors(nil)},
		}),
		Threshold: new(1.0), EvaluationPeriods: new(4.0), DatapointsToAlarm: new(2.0),
	})
	add("silent-sweep", "The sweep is not running, so leases and deadlines may pass unnoticed. Check its schedule and log.", awscloudwatch.AlarmProps{
		Metric: f.MetricSweeps(), Threshold: new(1.0), EvaluationPeriods: new(2.0),
		ComparisonOperator: awscloudwatch.ComparisonOperator_LESS_THAN_THRESHOLD, TreatMissingData: awscloudwatch.TreatMissingData_BREACHING,
	})
}

func (f *Fleetwright) addDashboard() {
	var ages, errors, durations []awscloudwatch.IMetric
	for _, fn := range f.topology.Functions {
		label := &awscloudwatch.MetricOptions{Label: &fn.Name}
		errors = append(errors, f.Functions[fn.Name].MetricErrors(label))
		if fn.Queue != "" {
			ages = append(ages, f.Queues[fn.Queue].MetricApproximateAgeOfOldestMessage(label))
			durations = append(durations, f.Functions[fn.Name].MetricDuration(label))
		}
	}
	graph := func(title string, metrics ...awscloudwatch.IMetric) awscloudwatch.IWidget {
		return awscloudwatch.NewGraphWidget(&awscloudwatch.GraphWidgetProps{Title: &title, Left: &metrics, Width: new(8.0)})
	}
	// Dashboards are global, so the name holds the region.
	awscloudwatch.NewDashboard(f.Construct, new("Dashboard"), &awscloudwatch.DashboardProps{DashboardName: f.named(f.region())}).AddWidgets(
		graph("Machines launched", f.MetricLaunched()),
		graph("Oldest message", ages...),
		graph("Dead letters", f.Queues[DeadQueue].MetricApproximateNumberOfMessagesVisible(nil)),
		graph("Messages retried", f.MetricFailures()),
		graph("Function errors", errors...),
		graph("Duration", durations...),
	)
}
