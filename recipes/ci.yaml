# One machine for each CI job. See docs/guides/recipes.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: ci
  labels: {source: recipes}
spec:
  amiFamily: Custom
  amiSelectorTerms:
    - ssmParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
  role: demo-node
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  userData: |
    #!/bin/bash
    set -euo pipefail
    id=$(cloud-init query instance_id)
    AWS_DEFAULT_REGION=$(cloud-init query region)
    export AWS_DEFAULT_REGION
    aws() { command aws ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} "$@"; }
    queue=$(aws sqs get-queue-url --queue-name fleetwright-demo-instance --output text)
    signal() {
      aws sqs send-message --queue-url "$queue" \
        --message-body "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: $id, state: $1}}"
    }

    # A machine that stops here has failed to boot: it is replaced, and three in a row pause the pool.
    command -v run-ci-job # your CI system's runner, for one job
    signal ready

    # From here a failure ends the machine as ShutDown, so Done means that the runner ran.
    trap '[ $? = 0 ] || shutdown -h now' EXIT
    give_up=$((SECONDS + 300))
    until token=$(aws ssm get-parameter --name "/ci/$id" --with-decryption --query Parameter.Value --output text); do
      [ $SECONDS -lt $give_up ]
      sleep 2
    done
    aws ssm delete-parameter --name "/ci/$id"
    RUNNER_TOKEN=$token run-ci-job
    signal done
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: ci
  labels: {source: recipes}
  annotations: {fleetwright/pods: "false"}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: ci}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      readyTimeout: 5m
      terminationGracePeriod: 2m # a job may finish within spot's warning
  limits:
    nodes: 50
    hourlyPrice: 20
