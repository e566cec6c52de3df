# Machines for a multi-node GPU job. See docs/guides/recipes.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: gpu
  labels: {source: recipes}
spec:
  amiSelectorTerms:
    - alias: al2023@latest
  role: demo-node
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  instanceStorePolicy: RAID0
  # Reservations and Capacity Blocks with this tag are used first.
  capacityReservationSelectorTerms:
    - tags: {team: ml}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
  labels: {source: recipes, team: ml}
  annotations: {fleetwright/pods: "false"}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [p]}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
      terminationGracePeriod: 2m # time for a checkpoint, and all that spot gives
  limits:
    nvidia.com/gpu: 64
---
apiVersion: fleetwright/v1
kind: Quota
metadata:
  name: ml
  labels: {source: recipes}
spec:
  poolSelector: {team: ml}
  monthlySpend: 20000
