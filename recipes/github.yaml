# GitHub Actions runners, one machine for each job: `runs-on: fleetwright/linux`. See docs/guides/github.md.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: github
  labels: {source: recipes}
spec:
  amiFamily: Custom
  amiSelectorTerms: # a class must have one, but runners boot their profile's image
    - ssmParameter: /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
  role: demo-node # jobs can use it, so give it nothing but GrantRunner
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  blockDeviceMappings:
    - deviceName: /dev/sda1
      ebs: {volumeSize: 50Gi, volumeType: gp3, encrypted: true}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: github
  labels: {source: recipes}
  annotations: {fleetwright/pods: "false"}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: github}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]} # spot only where the profile or a label asks for it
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
  labels: {source: recipes}
spec:
  nodePool: github
  repositories: [demo/*]
  image: ubuntu-24.04
  resources: {cpu: 2, memory: 8Gi}
  maxResources: {cpu: 32, memory: 128Gi}
