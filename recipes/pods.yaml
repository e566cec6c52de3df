# A class and a pool for a cluster's pending pods, as Karpenter takes them. See docs/guides/pods.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: general
  labels: {source: recipes}
spec:
  amiSelectorTerms:
    - alias: al2023@latest
  role: demo-node
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
  labels: {source: recipes}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      terminationGracePeriod: 24h
  limits:
    hourlyPrice: 20
  disruption:
    consolidateAfter: 5m
