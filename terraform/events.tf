locals {
  # A rule either sends the events that match its pattern to a queue, or invokes a function on a schedule.
  blank_rule = { bus = "default", pattern = null, queue = null, minutes = null, function = null, input = null }
  rules = merge(
    { for r in local.topology.Rules : r.Name => merge(local.blank_rule, {
      bus = r.DefaultBus ? "default" : aws_cloudwatch_event_bus.this.name, pattern = jsonencode(r.Pattern), queue = r.Target
    }) if contains(local.features, try(r.Feature, "base")) },
    { for name, f in local.functions : name => merge(local.blank_rule, {
      function = name, minutes = f.Every / local.minute
    }) if f.Every > 0 },
    { for name, f in local.functions : "${name}-retry" => merge(local.blank_rule, {
      function = name, minutes = f.RetryEvery / local.minute, input = jsonencode({ retry = true })
    }) if can(f.RetryEvery) },
  )
  schedules = { for name, rule in local.rules : name => rule if rule.function != null }
  rates = { for name, s in local.schedules : name => (
    s.minutes == 60 ? "rate(1 hour)" : s.minutes == 1 ? "rate(1 minute)" : "rate(${s.minutes} minutes)"
  ) }
  rule_arns = { for name, rule in local.rules : name => (
    "${local.arn.events}:rule/${rule.bus == "default" ? "" : "${rule.bus}/"}${local.prefix}-${name}"
  ) }
}

resource "aws_cloudwatch_event_bus" "this" {
  name = local.prefix
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each            = local.rules
  name                = "${local.prefix}-${each.key}"
  event_bus_name      = each.value.bus
  event_pattern       = each.value.pattern
  schedule_expression = lookup(local.rates, each.key, null)
  state               = "ENABLED"
}

resource "aws_cloudwatch_event_target" "this" {
  for_each       = local.rules
  rule           = aws_cloudwatch_event_rule.this[each.key].name
  event_bus_name = each.value.bus
  target_id      = "Target0"
  arn            = each.value.queue != null ? local.queue_arns[each.value.queue] : "${local.arn.lambda}:function:${local.prefix}-${each.value.function}"
  input          = each.value.input
  dead_letter_config {
    arn = local.queue_arns.dead
  }
  depends_on = [aws_sqs_queue_policy.this, aws_lambda_permission.schedule]
}

resource "aws_lambda_permission" "schedule" {
  for_each      = local.schedules
  function_name = aws_lambda_function.this[each.value.function].function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = local.rule_arns[each.key]
}
