package infra

import (
	"strings"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
)

// MetricLaunched counts the machines launched.
func (f *Fleetwright) MetricLaunched() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.Launched, "Sum")
}

// MetricFailures counts the messages that a worker handed back to be tried again.
func (f *Fleetwright) MetricFailures() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.Failures, "Sum")
}

// MetricSweeps counts the runs of the sweep, one a minute. It is Lambda's own metric, which is free.
func (f *Fleetwright) MetricSweeps() awscloudwatch.Metric {
	return f.Functions["sweep"].MetricInvocations(nil)
}

// MetricQueueDelay is the longest that a message waited for a worker, in seconds.
func (f *Fleetwright) MetricQueueDelay() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.QueueDelay, "Maximum")
}

// MetricTimeToLaunch is the 95th percentile of the seconds from a request's acceptance to its first machine.
func (f *Fleetwright) MetricTimeToLaunch() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.TimeToLaunch, "p95")
}

// MetricOldestPending is how long the oldest request that waits for capacity has waited, in seconds.
func (f *Fleetwright) MetricOldestPending() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.OldestPending, "Maximum")
}

// MetricStuckJobs counts the GitHub Actions jobs that were refused, or have been queued for ten minutes.
func (f *Fleetwright) MetricStuckJobs() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.StuckJobs, "Maximum")
}

// MetricLimitUse is the greatest percentage that is used of any limit of a pool or a quota. It has data from 50 up.
func (f *Fleetwright) MetricLimitUse() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.LimitUse, "Maximum")
}

// MetricPendingPods counts the pods that wait for a Node.
func (f *Fleetwright) MetricPendingPods() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.PendingPods, "Maximum")
}

// MetricTimeToNode is the 95th percentile of the seconds from a machine's launch until its Node is initialized.
func (f *Fleetwright) MetricTimeToNode() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.TimeToNode, "p95")
}

// MetricStuckDrains counts the Nodes whose drains can evict nothing more.
func (f *Fleetwright) MetricStuckDrains() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.StuckDrains, "Maximum")
}

// MetricConflicts counts the transactions that were repeated because another worker wrote first.
func (f *Fleetwright) MetricConflicts() awscloudwatch.Metric {
	return f.metric(f.topology.Metrics.Conflicts, "Sum")
}

func (f *Fleetwright) metric(name, statistic string) awscloudwatch.Metric {
	m := f.topology.Metrics
	return awscloudwatch.NewMetric(&awscloudwatch.MetricProps{
		Namespace: &m.Namespace, MetricName: &name, Statistic: &statistic,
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
	sum := "FILL(messages, 0) + FILL(sweeps, 0)"
	failures := map[string]awscloudwatch.IMetric{"messages": f.MetricFailures(), "sweeps": f.Functions["sweep"].MetricErrors(nil)}
	if f.props.Pods {
		sum, failures["watches"] = sum+" + FILL(watches, 0)", f.Functions["watcher"].MetricErrors(nil)
	}
	add("worker-errors", "Workers keep failing. Their logs say why.", awscloudwatch.AlarmProps{
		Metric:    awscloudwatch.NewMathExpression(&awscloudwatch.MathExpressionProps{Expression: &sum, UsingMetrics: &failures}),
		Threshold: new(1.0), EvaluationPeriods: new(4.0), DatapointsToAlarm: new(2.0),
	})
	if f.props.GitHub {
		add("stuck-jobs", "GitHub Actions jobs were refused, or have been queued for ten minutes. fleetwright status says why.", awscloudwatch.AlarmProps{
			Metric: f.MetricStuckJobs(), Threshold: new(1.0), EvaluationPeriods: new(1.0),
		})
	}
	if f.props.Pods {
		add("stuck-drains", "A Node's drain can evict nothing more, and its machine bills on. fleetwright status names the Node and the pod.", awscloudwatch.AlarmProps{
			Metric: f.MetricStuckDrains(), Threshold: new(1.0), EvaluationPeriods: new(1.0),
		})
	}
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
	graphs := []awscloudwatch.IWidget{
		graph("Machines launched", f.MetricLaunched()),
		graph("Time to launch", f.MetricTimeToLaunch()),
		graph("Oldest pending request", f.MetricOldestPending()),
		graph("Queue delay", f.MetricQueueDelay()),
		graph("Oldest message", ages...),
		graph("Conflicts", f.MetricConflicts()),
		graph("Dead letters", f.Queues[DeadQueue].MetricApproximateNumberOfMessagesVisible(nil)),
		graph("Messages retried", f.MetricFailures()),
		graph("Function errors", errors...),
		graph("Duration", durations...),
		graph("Use of limits", f.MetricLimitUse()),
	}
	if f.props.Pods {
		graphs = append(graphs, graph("Pending pods", f.MetricPendingPods()), graph("Time to a Node", f.MetricTimeToNode()), graph("Stuck drains", f.MetricStuckDrains()))
	}
	// Dashboards are global, so the name holds the region.
	awscloudwatch.NewDashboard(f.Construct, new("Dashboard"), &awscloudwatch.DashboardProps{DashboardName: f.named(f.region())}).AddWidgets(graphs...)
}
