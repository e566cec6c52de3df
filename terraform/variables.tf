variable "name" {
  description = "Tells deployments in one account and region apart. Changing it destroys the deployment and makes another."
  type        = string
  default     = "default"
  nullable    = false
  validation {
    condition     = can(regex(local.topology.NamePattern, var.name))
    error_message = "The name must be 1 to 32 lowercase letters, digits and inner hyphens."
  }
}

variable "cluster" {
  description = "The name of the EKS cluster that machines join, if any."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^([0-9A-Za-z][\\w-]{0,99})?$", var.cluster))
    error_message = "Give the cluster's name, and not its ARN or endpoint."
  }
}

variable "pods" {
  description = "Give the cluster's pending pods their machines. Also apply what `fleetwright cluster-role` prints."
  type        = bool
  default     = false
  nullable    = false
  validation {
    condition     = !var.pods || var.cluster != ""
    error_message = "pods needs cluster: name the EKS cluster whose pods are to get machines."
  }
}

variable "subnets" {
  description = "Ids of subnets for the functions that call the cluster or GitHub, if either is private or restricted. They must also reach AWS's APIs."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = var.pods || var.github || length(var.subnets) == 0
    error_message = "These are for the functions that call the cluster or GitHub: turn pods on, or github, or leave them out. Machines get theirs from their class."
  }
  validation {
    condition     = length(var.subnets) <= 16 && alltrue([for id in var.subnets : can(regex("^subnet-[0-9a-f]+$", id))])
    error_message = "Give at most 16 ids, such as subnet-0123456789abcdef0."
  }
}

variable "security_groups" {
  description = "Ids of security groups for those functions. The cluster's own must let them in on port 443."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = (length(var.subnets) == 0) == (length(var.security_groups) == 0)
    error_message = "subnets and security_groups go together: give both, or neither."
  }
  validation {
    condition     = length(var.security_groups) <= 5 && alltrue([for id in var.security_groups : can(regex("^sg-[0-9a-f]+$", id))])
    error_message = "Give at most 5 ids, such as sg-0123456789abcdef0."
  }
}

variable "github" {
  description = "Give GitHub Actions jobs their runners. Each of node_roles gets the runner grant."
  type        = bool
  default     = false
  nullable    = false
}

variable "node_roles" {
  description = "The only roles that machines may get: names, or ARNs for roles with a path."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = alltrue([for role in var.node_roles : can(regex("^(arn:[a-z-]+:iam::\\d{12}:role/([^*?]+/)?)?[\\w+=,.@-]{1,64}$", role))])
    error_message = "Each must be a role's name, or its ARN if it has a path. A wildcard would let the workers pass roles that nobody listed."
  }
}

variable "image_parameters" {
  description = "SSM parameters that classes may read besides AWS's public ones: names or ARNs, in which * matches anything."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "kms_keys" {
  description = "The ARNs of keys that encrypt volumes or images, and whose policy leaves access to IAM."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = alltrue([for key in var.kms_keys : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/[\\w-]+$", key))])
    error_message = "Each must be a key's ARN, such as arn:aws:kms:REGION:ACCOUNT:key/ID. IAM takes no alias or bare id."
  }
}

variable "memory" {
  description = "The most megabytes that any function gets, for accounts that cap it. With quickstart the default is 512."
  type        = number
  default     = null
  validation {
    condition     = var.memory == null ? true : var.memory >= 256 && var.memory <= 10240 && var.memory == floor(var.memory)
    error_message = "The memory must be a whole number of megabytes, from 256 to 10240."
  }
}

variable "terminate_on_destroy" {
  description = "Let a destroy terminate running machines, instead of refusing. The value that counts is the last one applied."
  type        = bool
  default     = false
  nullable    = false
}

variable "keep_while_machines_run" {
  description = "Ids of your own resources, such as the machines' network, that a refused destroy must keep too."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "quickstart" {
  description = "Add the network and the role that events/quickstart.yaml selects."
  type        = bool
  default     = false
  nullable    = false
}

variable "dashboard" {
  description = "Add a CloudWatch dashboard, about $3 a month."
  type        = bool
  default     = false
  nullable    = false
}

variable "binaries" {
  description = "A directory of <function>.zip files for linux/arm64. By default, those that a release has in this module's functions/."
  type        = string
  default     = null
}
