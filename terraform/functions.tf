locals {
  zips       = { for name, f in local.functions : name => "${coalesce(var.binaries, "${path.module}/functions")}/${name}.zip" }
  memory_cap = coalesce(var.memory, var.quickstart ? 512 : 10240)
}

# Lambda logs to the group of this name.
resource "aws_cloudwatch_log_group" "function" {
  for_each          = local.functions
  name              = "/aws/lambda/${local.prefix}-${each.key}"
  retention_in_days = 30
}

resource "aws_lambda_function" "this" {
  for_each         = local.functions
  function_name    = "${local.prefix}-${each.key}"
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  architectures    = ["arm64"]
  handler          = "bootstrap"
  filename         = local.zips[each.key]
  source_code_hash = try(filebase64sha256(local.zips[each.key]), null)
  memory_size      = min(each.value.MemoryMB, local.memory_cap)
  timeout          = each.value.Timeout / local.second

  environment {
    variables = merge(
      { (local.topology.NameVariable) = var.name, (local.topology.ClusterVariable) = var.cluster },
      var.pods ? { (local.topology.PodsVariable) = "true" } : {},
    )
  }
  dynamic "vpc_config" {
    for_each = local.in_vpc && (can(local.cluster_functions[each.key]) || each.key == "github") ? [true] : []
    content {
      subnet_ids         = var.subnets
      security_group_ids = var.security_groups
    }
  }

  lifecycle {
    precondition {
      condition     = fileexists(local.zips[each.key])
      error_message = "${local.zips[each.key]} does not exist. Use the module from a release archive, which `make dist` builds, or set binaries."
    }
  }
  depends_on = [
    aws_cloudwatch_event_bus.this, aws_cloudwatch_log_group.function, aws_dynamodb_table.runner_secrets, aws_dynamodb_table.this,
    aws_iam_role_policy.function, aws_sqs_queue.work,
  ]
}

# Workers go on with long jobs by sending requeues to their own queues. Lambda would drop such a chain at its 16th link.
resource "aws_lambda_function_recursion_config" "consumer" {
  for_each       = local.consumers
  function_name  = aws_lambda_function.this[each.value.Name].function_name
  recursive_loop = "Allow"
}

resource "aws_lambda_event_source_mapping" "consumer" {
  for_each                = local.consumers
  function_name           = aws_lambda_function.this[each.value.Name].function_name
  event_source_arn        = local.queue_arns[each.key]
  batch_size              = local.topology.BatchSize
  function_response_types = ["ReportBatchItemFailures"]
  scaling_config {
    maximum_concurrency = each.value.Concurrency
  }
  # Nothing can launch without a catalog.
  depends_on = [aws_lambda_invocation.catalog]
}

# The next run comes about as soon as a retry would, and a backlog of runs is of no use.
# The watcher is retried, because nothing watches until its next run, which may be minutes away.
resource "aws_lambda_function_event_invoke_config" "frequent" {
  for_each                     = { for name, f in local.functions : name => f if f.Every > 0 && f.Every < 60 * local.minute }
  function_name                = aws_lambda_function.this[each.key].function_name
  qualifier                    = "$LATEST"
  maximum_retry_attempts       = each.key == "watcher" ? 2 : 0
  maximum_event_age_in_seconds = each.value.Every / local.second
}
