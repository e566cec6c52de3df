# One small machine with plain Amazon Linux 2023, for a stack deployed with
# -c quickstart=true. It is billed while it runs, and ends by itself after an hour.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: quickstart
spec:
  amiFamily: Custom
  amiSelectorTerms:
    - ssmParameter: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
  role: fleetwright-quickstart
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: fleetwright-quickstart
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: fleetwright-quickstart
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: quickstart
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: quickstart
      requirements:
        # Spot needs a service-linked role that a new account lacks.
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
        # One of the six types that an account on AWS's free plan may launch.
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [t3.small]
  limits:
    cpu: 8
---
apiVersion: fleetwright/v1
kind: CapacityRequest
metadata:
  name: quickstart
spec:
  nodePool: quickstart
  resources: {cpu: 2, memory: 2Gi}
  maxHourlyPrice: 0.10
  lease: 1h
