locals {
  keys = local.topology.Table
}

resource "aws_dynamodb_table" "this" {
  name         = local.prefix
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = local.keys.PartitionKey
  range_key    = local.keys.SortKey

  dynamic "attribute" {
    for_each = { (local.keys.PartitionKey) = "S", (local.keys.SortKey) = "S", (local.keys.DueShard) = "S", (local.keys.Due) = "N" }
    content {
      name = attribute.key
      type = attribute.value
    }
  }
  global_secondary_index {
    name            = local.keys.DueIndex
    projection_type = "KEYS_ONLY"
    key_schema {
      attribute_name = local.keys.DueShard
      key_type       = "HASH"
    }
    key_schema {
      attribute_name = local.keys.Due
      key_type       = "RANGE"
    }
  }
  ttl {
    attribute_name = local.keys.TTL
    enabled        = true
  }
  point_in_time_recovery {
    enabled = true
  }
}
