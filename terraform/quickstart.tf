# A place to launch that costs nothing while it is empty. events/quickstart.yaml
# selects the network by its tag, and the role by its name.

locals {
  quickstart      = var.quickstart ? 1 : 0
  quickstart_name = "fleetwright-quickstart"
  quickstart_tags = { Name = local.quickstart_name, "karpenter.sh/discovery" = local.quickstart_name }
}

data "aws_availability_zones" "quickstart" {
  count = local.quickstart
  filter {
    name   = "zone-type"
    values = ["availability-zone"]
  }
}

resource "aws_vpc" "quickstart" {
  count                = local.quickstart
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
  tags                 = local.quickstart_tags
}

resource "aws_subnet" "quickstart" {
  count                   = 2 * local.quickstart
  vpc_id                  = aws_vpc.quickstart[0].id
  cidr_block              = cidrsubnet(aws_vpc.quickstart[0].cidr_block, 1, count.index)
  availability_zone       = data.aws_availability_zones.quickstart[0].names[count.index]
  map_public_ip_on_launch = true
  tags                    = local.quickstart_tags
}

resource "aws_internet_gateway" "quickstart" {
  count  = local.quickstart
  vpc_id = aws_vpc.quickstart[0].id
}

resource "aws_route_table" "quickstart" {
  count  = local.quickstart
  vpc_id = aws_vpc.quickstart[0].id
}

resource "aws_route" "quickstart" {
  count                  = local.quickstart
  route_table_id         = aws_route_table.quickstart[0].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.quickstart[0].id
}

resource "aws_route_table_association" "quickstart" {
  count          = length(aws_subnet.quickstart)
  subnet_id      = aws_subnet.quickstart[count.index].id
  route_table_id = aws_route_table.quickstart[0].id
}

resource "aws_security_group" "quickstart" {
  count       = local.quickstart
  vpc_id      = aws_vpc.quickstart[0].id
  description = "Fleetwright quickstart machines: nothing in, anything out"
  tags        = local.quickstart_tags
}

resource "aws_vpc_security_group_egress_rule" "quickstart" {
  count             = local.quickstart
  security_group_id = aws_security_group.quickstart[0].id
  ip_protocol       = "-1"
  cidr_ipv4         = "0.0.0.0/0"
}

resource "aws_iam_role" "quickstart" {
  count = local.quickstart
  name  = local.quickstart_name
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "ec2.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

# Signals, and enough for a Session Manager shell. AWS's managed policy would also read every SSM parameter.
resource "aws_iam_role_policy" "quickstart" {
  count = local.quickstart
  name  = "fleetwright"
  role  = aws_iam_role.quickstart[0].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(jsondecode(local.policies.GrantSignal).Statement, [{
      Effect = "Allow"
      Action = [
        "ssm:UpdateInstanceInformation",
        "ssmmessages:CreateControlChannel", "ssmmessages:CreateDataChannel", "ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel",
      ]
      Resource = ["*"]
    }])
  })
}
