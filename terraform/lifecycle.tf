# Fills the catalog at deploy. The catalog records the settings and the version, so a change of any runs it again.
resource "aws_lambda_invocation" "catalog" {
  function_name   = aws_lambda_function.this["catalog"].function_name
  lifecycle_scope = "CRUD"
  input = jsonencode({
    ResourceProperties = { Cluster = var.cluster, Pods = tostring(var.pods), Code = aws_lambda_function.this["catalog"].source_code_hash }
  })
}

# Destroying this takes our finalizer off the cluster's Nodes. It goes when pods are turned off, before the function that does it.
resource "aws_lambda_invocation" "node_release" {
  count           = var.pods ? 1 : 0
  function_name   = aws_lambda_function.this["teardown"].function_name
  lifecycle_scope = "CRUD"
  input           = jsonencode({ ResourceProperties = { Scope = "Nodes" } })
  depends_on      = [aws_eks_access_entry.function, aws_lambda_event_source_mapping.consumer]
}

# Destroying this runs the teardown, which fails while machines run. Terraform then keeps all
# that it depends on, so it must depend, directly or not, on every other resource.
resource "aws_lambda_invocation" "teardown" {
  function_name   = aws_lambda_function.this["teardown"].function_name
  lifecycle_scope = "CRUD"
  input           = jsonencode({ ResourceProperties = { TerminateOnDestroy = tostring(var.terminate_on_destroy) } })

  depends_on = [
    var.keep_while_machines_run,
    aws_cloudwatch_dashboard.this,
    aws_cloudwatch_event_target.this,
    aws_cloudwatch_metric_alarm.expression,
    aws_cloudwatch_metric_alarm.metric,
    aws_eks_access_entry.function,
    aws_iam_role_policy.quickstart,
    aws_iam_role_policy.runner,
    aws_lambda_event_source_mapping.consumer,
    aws_lambda_function_event_invoke_config.frequent,
    aws_lambda_function_recursion_config.consumer,
    aws_lambda_invocation.catalog,
    aws_lambda_invocation.node_release,
    aws_route.quickstart,
    aws_route_table_association.quickstart,
    aws_ssm_parameter.webhook_url,
    aws_vpc_security_group_egress_rule.quickstart,
  ]
}
