package realcluster

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Class is a class that the sandbox can launch.
const Class = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
---
`

// Pool returns the pool that Karpenter's baseline was measured with, given the fields of its disruption.
func Pool(disruption string) string {
	return `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption: {` + disruption + `}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
`
}

// Workload returns a Deployment, DaemonSet or StatefulSet, given more fields of its spec and of its pods' spec.
func Workload(kind, name, requests, spec, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: none, resources: {limits: {%s}}}], %[5]s}}, %[4]s}}
---
`, kind, name, requests, spec, podSpec)
}

// Services returns three DaemonSets, and random Deployments with at least so many pods in all.
// A third of them spread over zones, and some keep their pods apart or select a kind of machine.
func Services(seed uint64, pods int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var all strings.Builder
	for _, name := range []string{"network", "logs", "metrics"} {
		all.WriteString(Workload("DaemonSet", name, "cpu: 100m, memory: 128Mi", "", "tolerations: [{operator: Exists}]"))
	}
	for i := 0; pods > 0; i++ {
		name, replicas, rules := fmt.Sprintf("service-%02d", i), 2+random.IntN(9), ""
		own := "labelSelector: {matchLabels: {app: " + name + "}}"
		switch i % 6 {
		case 0, 3:
			rules = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " + own + "}]"
		case 1:
			replicas, rules = min(replicas, 4), "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, "+own+"}]}}"
		case 5:
			rules = "nodeSelector: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-category: m}"
		}
		requests := fmt.Sprintf("cpu: %dm, memory: %dMi", 100<<random.IntN(5), 256*(1+random.IntN(12)))
		all.WriteString(Workload("Deployment", name, requests, fmt.Sprint("replicas: ", replicas), rules))
		pods -= replicas
	}
	return all.String()
}
