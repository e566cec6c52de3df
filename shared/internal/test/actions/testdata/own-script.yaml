# A profile with no image, whose class has a boot script of its own.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: github
spec:
  amiFamily: Custom
  amiSelectorTerms:
    - ssmParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
  role: demo-node # jobs can use it, so give it nothing but GrantRunner
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 50Gi, volumeType: gp3, encrypted: true}
  userData: |
    #!/bin/bash
    set -euo pipefail
    deployment=demo
    # A machine that ends without the Signal "done" has failed, and enough of those slow its replacements.
    trap '[ $? = 0 ] || shutdown -h now' EXIT

    id=$(cloud-init query instance_id)
    AWS_DEFAULT_REGION=$(cloud-init query region)
    export AWS_DEFAULT_REGION
    aws() { command aws ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} --output text "$@" </dev/null; }
    queue=$(aws sqs get-queue-url --queue-name "fleetwright-$deployment-instance")
    signal() {
      aws sqs send-message --queue-url "$queue" \
        --message-body "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: $id, state: $1}}"
    }

    # An image that has all this already starts its jobs sooner.
    dnf install -y -q git libicu
    useradd --create-home runner
    cd "$(getent passwd runner | cut -d: -f6)"
    releases=https://github.com/actions/runner/releases
    latest=$(curl -fsS --retry 5 -o /dev/null -w '%{redirect_url}' $releases/latest)
    version=${latest##*/v}
    arch=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
    curl -fsSL --retry 5 -o runner.tar.gz "$releases/download/v$version/actions-runner-linux-$arch-$version.tar.gz"
    runuser -u runner -- tar -xzf runner.tar.gz

    # IAM lets a machine read only the item whose key is its own ARN.
    caller=$(aws sts get-caller-identity --query Arn)
    IFS=: read -r _ partition _ _ account _ <<<"$caller"
    item=(--table-name "fleetwright-$deployment-runner-secrets"
      --key "{\"pk\": {\"S\": \"arn:$partition:ec2:$AWS_DEFAULT_REGION:$account:instance/$id\"}}")
    fetch() { secret=$(aws dynamodb get-item "${item[@]}" --consistent-read --query Item.secret.S) && [ "${secret:-None}" != None ]; }
    if ! fetch; then
      signal ready # this is a standby, and its secret comes with its job
      until fetch; do sleep 1; done
    fi
    aws dynamodb delete-item "${item[@]}"

    # run.sh exits 0 whatever happens, so only its output says that it reached GitHub.
    listened=false
    while IFS= read -r line; do
      printf '%s\n' "$line"
      if ! $listened && [[ $line = *"Listening for Jobs"* ]]; then
        listened=true
        signal ready || true # a job may have begun
      fi
    done < <(ACTIONS_RUNNER_INPUT_JITCONFIG=$secret runuser -u runner -- ./run.sh 2>&1)
    $listened
    signal done
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: github
  annotations: {fleetwright/pods: "false"}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: github}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]} # without spot, no job is interrupted
      readyTimeout: 10m
      terminationGracePeriod: 2m # a job may finish within spot's warning
  limits:
    nodes: 100
    hourlyPrice: 50
---
apiVersion: fleetwright/v1
kind: RunnerProfile
metadata:
  name: linux
spec:
  nodePool: github
  repositories: [demo/*]
  resources: {cpu: 2, memory: 8Gi}
  maxResources: {cpu: 32, memory: 128Gi}
