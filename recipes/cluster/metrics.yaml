# Serves Prometheus metrics from inside the cluster. Set the image, the region and the deployment's name, then kubectl apply it.
# docs/guides/metrics.md has the IAM policy, which only reads the deployment's table.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetwright
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: metrics, namespace: fleetwright}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetwright-metrics}
rules:
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetwright-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetwright-metrics}
subjects:
- {kind: ServiceAccount, name: metrics, namespace: fleetwright}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics, namespace: fleetwright}
spec:
  replicas: 1 # every replica gives the same values, which dashboards would add up
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: fleetwright-metrics}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fleetwright-metrics}
      annotations: {fleetwright/surge: "false"}
    spec:
      serviceAccountName: metrics
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64} # the image's
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: metrics
        image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/fleetwright:VERSION
        args: [metrics, --in-cluster, --listen, ":8080"]
        env:
        - {name: AWS_REGION, value: us-east-1}
        - {name: FLEETWRIGHT_NAME, value: default}
        - {name: AWS_EC2_METADATA_DISABLED, value: "true"} # never the Node's own role
        ports:
        - {name: http-metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /healthz, port: http-metrics}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: metrics
  namespace: fleetwright
  labels: {app.kubernetes.io/name: fleetwright-metrics}
spec:
  selector: {app.kubernetes.io/name: fleetwright-metrics}
  ports:
  - {name: http-metrics, port: 8080, targetPort: http-metrics}
