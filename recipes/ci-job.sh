#!/usr/bin/env bash
# Gets a machine for one CI job, and hands it the secret on standard input. See docs/guides/recipes.md.
set -euo pipefail
job=${1:?usage: ci-job.sh JOB <SECRET}
secret=$(cat)
: "${secret:?standard input holds no secret}"
aws() { command aws ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} "$@"; }

# The job's id is an annotation. As a tag, it would keep jobs that arrive together from sharing one call to EC2.
jq -n --arg job "$job" '{
  apiVersion: "fleetwright/v1",
  kind: "CapacityRequest",
  metadata: {name: "job-\($job)", annotations: {job: $job}},
  spec: {nodePool: "ci", resources: {cpu: 4, memory: "8Gi"}, deadline: (env.DEADLINE // "15m"), lease: "2h"}
}' | fleetwright apply -f - --wait

# Machines that failed to boot may still be listed, beside the one that replaced them.
id=$(fleetwright get nodeclaims --request "job-$job" -o json |
  jq -er 'first(.items[] | select(any(.status.conditions[]; .type == "Ready" and .status == "True"))).metadata.name // error("the machine is gone")')
printf %s "$secret" |
  aws ssm put-parameter --name "/ci/$id" --type SecureString --value file:///dev/stdin --tags "Key=InstanceId,Value=$id"
