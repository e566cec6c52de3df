# A static pool for a cluster's system pods. See docs/guides/recipes.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: system
  labels: {source: recipes}
spec:
  amiSelectorTerms:
    - alias: al2023@latest
  amiMinimumAge: 72h
  role: demo-node
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 40Gi, volumeType: gp3, encrypted: true}
  userData: |
    #!/bin/bash
    # Kubelet starts after this script, so the wait runs as a unit of its own.
    signal_when_joined() {
      # The network plugin writes its configuration once the node has joined and runs pods.
      until find /etc/cni/net.d -name '*.conflist' | grep -q .; do sleep 2; done
      aws() { command aws --region "$(cloud-init query region)" ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} "$@"; }
      aws sqs send-message --queue-url "$(aws sqs get-queue-url --queue-name fleetwright-demo-instance --output text)" \
        --message-body "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: $(cloud-init query instance_id), state: ready}}"
    }
    script=$(mktemp)
    { declare -f signal_when_joined; echo signal_when_joined; } >"$script"
    systemd-run --no-block bash "$script"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: system
  labels: {source: recipes}
spec:
  replicas: 3
  template:
    metadata:
      labels: {pool: system}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: system}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [m]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["2"]}
      taints:
        - {key: CriticalAddonsOnly, effect: NoSchedule}
      readyTimeout: 10m
      terminationGracePeriod: 15m
  limits:
    nodes: 4
  disruption:
    onDrift: Replace
    budgets:
      - nodes: "1"
