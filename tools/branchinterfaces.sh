#!/usr/bin/env bash
# Writes the table of how many pods with their own security groups each instance type holds. EC2's API does not say,
# so the figures come from pkg/aws/vpc/limits.go of github.com/aws/amazon-vpc-resource-controller-k8s, or from
# the copy that Karpenter keeps as zz_generated.vpclimits.go:
#
#   tools/branchinterfaces.sh < limits.go > shared/internal/model/instancetype/branchinterfaces.txt
set -euo pipefail

echo "# Written by tools/branchinterfaces.sh, from the figures of AWS's amazon-vpc-resource-controller-k8s (Apache-2.0)."
awk -F '[":, \t]+' '
  /^\t"[^"]+": \{/ { split($2, name, "."); trunk = 0 }
  $2 == "IsTrunkingCompatible" { trunk = ($3 == "true") }
  $2 == "BranchInterface" && trunk && $3 > 0 { sizes[name[1]] = sizes[name[1]] " " name[2] "=" $3 }
  END { for (family in sizes) print family sizes[family] }
' | LC_ALL=C sort
