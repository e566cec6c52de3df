apiVersion: fleetwright/v1
kind: CapacityRequest
metadata:
  name: build-4812
spec:
  count: 2
  resources: {cpu: 4, memory: 16Gi}
  tags: {job: "4812"}
  lease: 2h
