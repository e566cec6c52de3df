# One deployment of Fleetwright. docs/guides/terraform.md says how to use it.
#
# The files in generated/ come from the definitions that the workers and the CDK construct use.
# Policies spell out ARNs, so that a plan shows them in full.

terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

locals {
  account   = data.aws_caller_identity.this.account_id
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region

  topology = jsondecode(file("${path.module}/generated/topology.json"))
  prefix   = replace(local.topology.Prefix, "{name}", var.name)
  # The topology's durations are in nanoseconds.
  second = 1e9
  minute = 60 * local.second

  # The features that are on. Each may add functions, queues and rights.
  features = [for feature, on in { base = true, pods = var.pods, github = var.github } : feature if on]

  functions = { for f in local.topology.Functions : f.Name => f if contains(local.features, try(f.Feature, "base")) }
  # Each work queue feeds one function.
  consumers = { for name, f in local.functions : f.Queue => f if f.Queue != "" }

  arn = { for service in ["events", "lambda", "sqs", "ssm"] : service => "arn:${local.partition}:${service}:${local.region}:${local.account}" }
}
