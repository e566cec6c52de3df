locals {
  # By section, then by holder: a function's name, or a grant's, such as GrantRead.
  statements = jsondecode(file("${path.module}/generated/policies.json"))
  grants     = ["GrantRequest", "GrantConfigure", "GrantSignal", "GrantRead", "GrantRunner"]
  # These settings add only rights. They are not among the features, since a plan may not know them yet.
  sections = concat(local.features, var.cluster != "" ? ["cluster"] : [], local.in_vpc ? ["vpc", "github-vpc"] : [])

  # Each of these resources stands for a list. A statement that is left with none is dropped.
  resource_lists = {
    "{node_roles}" = [for role in concat(var.node_roles, aws_iam_role.quickstart[*].name) : (
      startswith(role, "arn:") ? role : "arn:${local.partition}:iam::${local.account}:role/${role}"
    )]
    "{image_parameters}" = [for p in var.image_parameters : startswith(p, "arn:") ? p : "${local.arn.ssm}:parameter/${trimprefix(p, "/")}"]
    "{kms_keys}"         = var.kms_keys
  }
  expanded = { for holder in concat(keys(local.functions), local.grants) : holder => [
    for s in flatten([for section in local.sections : try(local.statements[section][holder], [])]) :
    merge(s, { Resource = flatten([for r in s.Resource : try(local.resource_lists[r], r)]) })
  ] }
  templates = { for holder, statements in local.expanded : holder => jsonencode({
    Version = "2012-10-17", Statement = [for s in statements : s if length(s.Resource) > 0]
  }) }
  policies = { for holder, text in local.templates : holder => replace(replace(replace(replace(replace(text,
    "{partition}", local.partition), "{region}", local.region), "{account}", local.account), "{name}", var.name), "{cluster}", var.cluster
  ) }
}

resource "aws_iam_role" "function" {
  for_each = local.functions
  # IAM is global, so a fixed name would clash with the same deployment in another region.
  name_prefix = substr("${local.prefix}-${each.key}-", 0, 38)
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions
  name     = "fleetwright"
  role     = aws_iam_role.function[each.key].name
  policy   = local.policies[each.key]
}
