locals {
  queue_names = { for q in concat(keys(local.consumers), ["dead"]) : q => replace(local.topology.Queues[q], "{name}", var.name) }
  queue_arns  = { for q, name in local.queue_names : q => "${local.arn.sqs}:${name}" }
  queue_urls  = merge({ for q, queue in aws_sqs_queue.work : q => queue.url }, { dead = aws_sqs_queue.dead.url })
  senders     = { for q in keys(local.queue_names) : q => [for name, rule in local.rules : local.rule_arns[name] if q == "dead" || q == rule.queue] }
}

resource "aws_sqs_queue" "dead" {
  name                      = local.queue_names.dead
  message_retention_seconds = local.topology.Retention / local.second
  sqs_managed_sse_enabled   = true
}

resource "aws_sqs_queue" "work" {
  for_each                   = local.consumers
  name                       = local.queue_names[each.key]
  message_retention_seconds  = local.topology.Retention / local.second
  sqs_managed_sse_enabled    = true
  visibility_timeout_seconds = local.topology.VisibilityFactor * each.value.Timeout / local.second
  redrive_policy             = jsonencode({ deadLetterTargetArn = local.queue_arns.dead, maxReceiveCount = local.topology.MaxReceiveCount })
  depends_on                 = [aws_sqs_queue.dead]
}

# Each queue takes TLS alone. A work queue hears from the rules that target it, and the dead-letter queue from all.
# One statement lists them, since SQS takes only 20.
resource "aws_sqs_queue_policy" "this" {
  for_each  = local.queue_names
  queue_url = local.queue_urls[each.key]
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [{
        Effect    = "Deny"
        Principal = { AWS = "*" }
        Action    = "sqs:*"
        Resource  = local.queue_arns[each.key]
        Condition = { Bool = { "aws:SecureTransport" = "false" } }
      }],
      length(local.senders[each.key]) == 0 ? [] : [{
        Effect    = "Allow"
        Principal = { Service = "events.amazonaws.com" }
        Action    = "sqs:SendMessage"
        Resource  = local.queue_arns[each.key]
        Condition = { ArnEquals = { "aws:SourceArn" = local.senders[each.key] } }
      }],
    )
  })
}
