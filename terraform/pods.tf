# What pods need besides their functions and queue.

locals {
  cluster_functions = { for name, f in local.functions : name => f if try(f.Feature, "") == "pods" }
  in_vpc            = length(var.subnets) > 0
}

# It has no access policy: the group's rights are those of `fleetwright cluster-role`.
resource "aws_eks_access_entry" "function" {
  for_each          = local.cluster_functions
  cluster_name      = var.cluster
  principal_arn     = aws_iam_role.function[each.key].arn
  type              = "STANDARD"
  kubernetes_groups = [local.topology.KubernetesGroup]
}
