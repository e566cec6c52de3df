apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: github}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}]
  limits: {nodes: 10}
---
apiVersion: fleetwright/v1
kind: RunnerProfile
metadata: {name: linux}
spec:
  nodePool: github
  repositories: [demo/*]
  image: ubuntu-24.04
