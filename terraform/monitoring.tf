locals {
  metrics = local.topology.Metrics
  period  = 300

  # Each metric is [namespace, name, dimension, value, statistic].
  ours = { for key, statistic in {
    Launched = "Sum", Failures = "Sum", Conflicts = "Sum", QueueDelay = "Maximum", OldestPending = "Maximum", TimeToLaunch = "p95",
    LimitUse = "Maximum", PendingPods = "Maximum", TimeToNode = "p95", StuckDrains = "Maximum"
  } : key => [local.metrics.Namespace, local.metrics[key], local.metrics.Dimension, var.name, statistic] }
  dead_letters = ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", local.queue_names.dead, "Maximum"]
  ages         = { for q, name in local.queue_names : q => ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", name, "Maximum"] }
  errors       = { for name, f in local.functions : name => ["AWS/Lambda", "Errors", "FunctionName", "${local.prefix}-${name}", "Sum"] }

  worker_errors = merge({ messages = local.ours.Failures, sweeps = local.errors.sweep }, var.pods ? { watches = local.errors.watcher } : {})

  # In the topology's order, which the alarm's expression and the graphs keep.
  ordered     = [for f in local.topology.Functions : f if contains(keys(local.functions), f.Name)]
  work_queues = [for f in local.ordered : f.Queue if f.Queue != ""]

  job_alarms = { for name, alarm in {
    stuck-jobs = {
      description = "GitHub Actions jobs were refused, or have been queued for ten minutes. fleetwright status says why."
      metric      = [local.metrics.Namespace, local.metrics.StuckJobs, local.metrics.Dimension, var.name, "Maximum"]
      comparison  = "GreaterThanOrEqualToThreshold"
      periods     = 1
      missing     = "notBreaching"
    }
  } : name => alarm if var.github }
  pod_alarms = { for name, alarm in {
    stuck-drains = {
      description = "A Node's drain can evict nothing more, and its machine bills on. fleetwright status names the Node and the pod."
      metric      = local.ours.StuckDrains
      comparison  = "GreaterThanOrEqualToThreshold"
      periods     = 1
      missing     = "notBreaching"
    }
  } : name => alarm if var.pods }
  metric_alarms = {
    dead-letters = {
      description = "Messages were rejected or kept failing. Read the dead queue: a rejected one has the attribute reason."
      metric      = local.dead_letters
      comparison  = "GreaterThanOrEqualToThreshold"
      periods     = 1
      missing     = "notBreaching"
    }
    silent-sweep = {
      description = "The sweep is not running, so leases and deadlines may pass unnoticed. Check its schedule and log."
      metric      = ["AWS/Lambda", "Invocations", "FunctionName", "${local.prefix}-sweep", "Sum"]
      comparison  = "LessThanThreshold"
      periods     = 2
      missing     = "breaching"
    }
  }
  expression_alarms = {
    old-messages = {
      description = "A message has waited too long for a worker. Check the functions' logs and throttles."
      expression  = "MAX([${join(", ", local.work_queues)}])"
      metrics     = { for q in local.work_queues : q => local.ages[q] }
      threshold   = 20 * 60
      periods     = 1
      datapoints  = null
    }
    worker-errors = {
      description = "Workers keep failing. Their logs say why."
      expression  = join(" + ", [for id in keys(local.worker_errors) : "FILL(${id}, 0)"])
      metrics     = local.worker_errors
      threshold   = 1
      periods     = 4
      datapoints  = 2
    }
  }
}

resource "aws_cloudwatch_metric_alarm" "metric" {
  for_each            = merge(local.metric_alarms, local.job_alarms, local.pod_alarms)
  alarm_name          = "${local.prefix}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.metric[0]
  metric_name         = each.value.metric[1]
  dimensions          = { (each.value.metric[2]) = each.value.metric[3] }
  statistic           = each.value.metric[4]
  period              = local.period
  comparison_operator = each.value.comparison
  threshold           = 1
  evaluation_periods  = each.value.periods
  treat_missing_data  = each.value.missing
}

resource "aws_cloudwatch_metric_alarm" "expression" {
  for_each            = local.expression_alarms
  alarm_name          = "${local.prefix}-${each.key}"
  alarm_description   = each.value.description
  comparison_operator = "GreaterThanOrEqualToThreshold"
  threshold           = each.value.threshold
  evaluation_periods  = each.value.periods
  datapoints_to_alarm = each.value.datapoints
  treat_missing_data  = "notBreaching"

  metric_query {
    id          = "expr_1"
    expression  = each.value.expression
    return_data = true
  }
  dynamic "metric_query" {
    for_each = each.value.metrics
    content {
      id = metric_query.key
      metric {
        namespace   = metric_query.value[0]
        metric_name = metric_query.value[1]
        dimensions  = { (metric_query.value[2]) = metric_query.value[3] }
        stat        = metric_query.value[4]
        period      = local.period
      }
    }
  }
}

locals {
  graphs = [for graph in [
    { title = "Machines launched", lines = [{ metric = local.ours.Launched }] },
    { title = "Time to launch", lines = [{ metric = local.ours.TimeToLaunch }] },
    { title = "Oldest pending request", lines = [{ metric = local.ours.OldestPending }] },
    { title = "Queue delay", lines = [{ metric = local.ours.QueueDelay }] },
    { title = "Oldest message", lines = [for q in local.work_queues : { label = q, metric = local.ages[q] }] },
    { title = "Conflicts", lines = [{ metric = local.ours.Conflicts }] },
    { title = "Dead letters", lines = [{ metric = local.dead_letters }] },
    { title = "Messages retried", lines = [{ metric = local.ours.Failures }] },
    { title = "Function errors", lines = [for f in local.ordered : { label = f.Name, metric = local.errors[f.Name] }] },
    { title = "Duration", lines = [for f in local.ordered : {
      label = f.Name, metric = ["AWS/Lambda", "Duration", "FunctionName", "${local.prefix}-${f.Name}", null]
    } if f.Queue != ""] },
    { title = "Use of limits", lines = [{ metric = local.ours.LimitUse }] },
    { title = "Pending pods", lines = [{ metric = local.ours.PendingPods }], shown = var.pods },
    { title = "Time to a Node", lines = [{ metric = local.ours.TimeToNode }], shown = var.pods },
    { title = "Stuck drains", lines = [{ metric = local.ours.StuckDrains }], shown = var.pods },
  ] : graph if try(graph.shown, true)]
}

resource "aws_cloudwatch_dashboard" "this" {
  count = var.dashboard ? 1 : 0
  # Dashboards are global, so the name holds the region.
  dashboard_name = "${local.prefix}-${local.region}"
  dashboard_body = jsonencode({
    widgets = [for i, graph in local.graphs : {
      type = "metric", width = 8, height = 6, x = 8 * (i % 3), y = 6 * floor(i / 3)
      properties = {
        view = "timeSeries", title = graph.title, region = local.region, yAxis = {}
        metrics = [for line in graph.lines : concat(slice(line.metric, 0, 4), [
          { for key, value in { label = try(line.label, null), stat = line.metric[4] } : key => value if value != null },
        ])]
      }
    }]
  })
}
