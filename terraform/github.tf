# What GitHub Actions needs besides its functions, queue and rule.

locals {
  github       = var.github ? 1 : 0
  runner_roles = var.github ? concat(var.node_roles, aws_iam_role.quickstart[*].name) : []
}

# It has no backups, which would outlive the secrets.
resource "aws_dynamodb_table" "runner_secrets" {
  count        = local.github
  name         = replace(local.topology.GitHub.SecretsTable, "{name}", var.name)
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = local.keys.PartitionKey

  attribute {
    name = local.keys.PartitionKey
    type = "S"
  }
  ttl {
    attribute_name = local.keys.TTL
    enabled        = true
  }
}

# GitHub cannot sign for IAM. The function checks GitHub's own signature.
# For this type of URL, the provider also adds the two permissions that let anyone call it.
resource "aws_lambda_function_url" "webhook" {
  count              = local.github
  function_name      = aws_lambda_function.this["webhook"].function_name
  authorization_type = "NONE"
}

resource "aws_ssm_parameter" "webhook_url" {
  count          = local.github
  name           = replace(local.topology.GitHub.Parameters.WebhookURL, "{name}", var.name)
  type           = "String"
  insecure_value = aws_lambda_function_url.webhook[0].function_url
}

# Lets each machine signal, and read its own secret.
resource "aws_iam_role_policy" "runner" {
  count  = length(local.runner_roles)
  name   = "${local.prefix}-${local.region}-runner"
  role   = basename(local.runner_roles[count.index])
  policy = local.policies.GrantRunner
}
