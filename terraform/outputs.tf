output "environment" {
  description = "What points the command line at this deployment."
  value       = "export AWS_REGION=${local.region} FLEETWRIGHT_NAME=${var.name}"
}

output "queue_urls" {
  description = "By queue, such as nodeclass, capacity, instance and dead."
  value       = local.queue_urls
}

output "event_bus_name" {
  description = "The bus that takes manifests and carries the deployment's events."
  value       = aws_cloudwatch_event_bus.this.name
}

output "github_webhook_url" {
  description = "Where GitHub sends its events, with github on."
  value       = one(aws_lambda_function_url.webhook[*].function_url)
}

output "role_arns" {
  description = "Each function's role, for key policies."
  value       = { for name, role in aws_iam_role.function : name => role.arn }
}

output "alarm_arns" {
  description = "The alarms, which notify nobody by themselves."
  value       = { for name, alarm in merge(aws_cloudwatch_metric_alarm.metric, aws_cloudwatch_metric_alarm.expression) : name => alarm.arn }
}

output "grants" {
  description = "Policy documents for your own roles: request, configure, signal, read and runner."
  value       = { for grant in local.grants : lower(trimprefix(grant, "Grant")) => local.policies[grant] }
}
