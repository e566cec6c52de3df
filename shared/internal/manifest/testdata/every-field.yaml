# Between them, these manifests set every field that can be sent.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: full
  labels: {tier: 2}
  annotations: {note: "naïve 🚀 <a> & b"}
spec:
  subnetSelectorTerms: [{tags: {network: private}}, {id: subnet-0a}]
  securityGroupSelectorTerms: [{tags: {use: nodes}}, {id: sg-0a}, {name: nodes}]
  amiSelectorTerms: [{id: ami-0a}, {name: "base-*", owner: 012345678901, tags: {stage: live}}, {ssmParameter: /images/base}]
  capacityReservationSelectorTerms: [{id: cr-0a}, {tags: {team: ml}, ownerID: 111122223333, instanceMatchCriteria: targeted}]
  placementGroupSelector: {name: close}
  amiFamily: AL2023
  amiMinimumAge: 72h
  role: node
  tags: {centre: 007, version: 2.10, audited: no, since: 2025-01-31, hash: 4e10, empty: ""}
  userData: |
    #!/bin/sh
    echo "${HOME}"
  context: ctx-1
  associatePublicIPAddress: false
  detailedMonitoring: true
  ipPrefixCount: 0
  instanceStorePolicy: RAID0
  metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 2, httpTokens: required}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      rootVolume: true
      ebs: {volumeSize: 80, volumeType: gp3, iops: 4000, throughput: 250, encrypted: true, kmsKeyID: alias/disks,
        deleteOnTermination: true, snapshotID: snap-0a, volumeInitializationRate: 100}
  networkInterfaces:
    - {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
    - {networkCardIndex: 1, deviceIndex: 1, interfaceType: efa-only}
  connectionTracking: {tcpEstablishedTimeout: 600, udpStreamTimeout: 90, udpTimeout: 45}
  podNetworking: {prefixDelegation: true, reservedENIs: 1}
  cpuOptions: {nestedVirtualization: enabled}
  kubelet:
    clusterDNS: [10.0.0.10]
    maxPods: 40
    podsPerCore: 8
    kubeReserved: {cpu: 100m, pid: 500}
    systemReserved: {memory: 200Mi}
    evictionHard: {memory.available: 5%}
    evictionSoft: {nodefs.available: 2Gi}
    evictionSoftGracePeriod: {nodefs.available: 1m}
    evictionMaxPodGracePeriod: 30
    imageGCHighThresholdPercent: 80
    imageGCLowThresholdPercent: 60
    cpuCFSQuota: false
    registryPullQPS: 20
    featureGates: {Second: true, First: false}
    topologyManagerPolicyOptions: {max-allowable-numa-nodes: "12"}
---
kind: EC2NodeClass
metadata: {name: aliased}
spec:
  subnetSelectorTerms: [{id: subnet-0a}]
  securityGroupSelectorTerms: [{id: sg-0a}]
  amiSelectorTerms: [{alias: bottlerocket@v1.30.0}]
  placementGroupSelector: {id: pg-0a}
  instanceProfile: node
  tags:
---
kind: EC2NodeClass
metadata: {name: existing, namespace: ci}
spec: {launchTemplate: mine, subnetSelectorTerms: [{id: subnet-0a}]}
---
kind: NodePool
metadata: {name: static}
spec:
  replicas: 3
  limits: {nodes: 4, hourlyPrice: 2.50}
  template:
    metadata: {labels: {team: ml}, annotations: {owner: ml}}
    spec:
      nodeClassRef: {name: full}
      requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: In, values: [4, 8], minValues: 2}]
      taints: [{key: gpu, value: true, effect: NoSchedule}]
      startupTaints: [{key: booting, effect: NoExecute}]
      expireAfter: Never
      terminationGracePeriod: 10m
      readyTimeout: 5m
  disruption:
    onDrift: Replace
    budgets: [{nodes: 0, reasons: [Drifted], schedule: "0 9 * * mon-fri", duration: 8h}]
---
kind: NodePool
metadata: {name: shared}
spec:
  weight: 10
  limits: {cpu: 1k}
  template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: aliased}}}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 0s, minimumSavings: 15%}
  standby: {count: 2, resources: {cpu: 4, memory: 16Gi}, maxAge: 24h, schedule: "0 7 * * 1-5", duration: 12h}
---
kind: CapacityRequest
metadata: {name: Build_42}
spec:
  nodePool: shared
  count: 3
  resources: {cpu: 4, memory: 16Gi}
  requirements: [{key: topology.kubernetes.io/zone, operator: NotIn, values: [us-east-1-bos-1a]}]
  tags: {job: 42}
  maxHourlyPrice: 0.50
  allOrNothing: true
  runnerImage: ubuntu-24.04
  onLoss: End
  deadline: 30m
  lease: 8h
---
kind: CapacityRequest
metadata: {generateName: batch-}
spec:
  workloads: [{name: web, count: 40, resources: {cpu: 0.5}}, {name: db}]
---
kind: Delete
target: {kind: NodeClaim, name: i-0123456789abcdef0}
---
apiVersion: fleetwright/v1
kind: Delete
target: {kind: NodePool, name: old}
now: true
---
kind: Signal
spec: {instanceID: i-0123456789abcdef0, state: failed, message: no disk}
---
apiVersion: fleetwright/v1
kind: Quota
metadata: {name: research}
spec:
  poolSelector: {team: research}
  limits: {cpu: 2000, hourlyPrice: 150}
  monthlySpend: 20000
