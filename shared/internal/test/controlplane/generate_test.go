package controlplane_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// dice writes random manifests, over so few labels, ports and volumes that they often bear on one another.
type dice struct{ *rand.Rand }

const (
	nodeCount   = 8
	volumeCount = 8
	zoneKey     = "topology.kubernetes.io/zone"
)

var namespaces = []string{"default", "blue", "green"}

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// maybe returns a field and a comma, with some chance.
func (d dice) maybe(chance float64, format string, args ...any) string {
	if d.Float64() >= chance {
		return ""
	}
	return fmt.Sprintf(format, args...) + ", "
}

// some returns a list of one or two.
func (d dice) some(item func() string) string {
	return "[" + item() + ", " + d.maybe(0.3, "%s", item()) + "]"
}

func (d dice) zone() string { return d.pick("a", "b", "c") }

func (d dice) app() string { return d.pick("web", "db", "cache", "queue", "log") }

// ticket is a resource that only one Node has. A pod that asks for it is judged on that Node alone, and,
// unlike with a selector, its spread is still measured over them all.
func ticket(node int) string { return fmt.Sprintf("example.com/node-%d", node) }

func nodeName(node int) string { return fmt.Sprint("node-", node) }

// cluster returns Nodes, volumes, and pods that were bound with no check.
func (d dice) cluster() string {
	var documents []string
	for i := range nodeCount {
		documents = append(documents, d.node(i), fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: %s},
spec: {drivers: [{name: ebs.csi.aws.com, nodeID: %[1]s, %s}]}}`, nodeName(i), d.maybe(0.7, "allocatable: {count: %d}", 1+d.IntN(2))))
	}
	for i := range volumeCount {
		documents = append(documents, d.volume(i))
	}
	for i := range 14 {
		documents = append(documents, d.pod(fmt.Sprint("resident-", i), d.pick(namespaces...), "", "nodeName: "+nodeName(d.IntN(nodeCount))))
	}
	return strings.Join(documents, "\n---\n")
}

func (d dice) node(i int) string {
	labels := d.maybe(0.9, "%s: %s", zoneKey, d.zone()) + d.maybe(0.8, "rack: r%d", d.IntN(4)) + d.maybe(0.7, "tier: '%d'", d.IntN(4))
	taints := d.maybe(0.25, "{key: team, value: %s, effect: %s}", d.pick("x", "z"), d.pick("NoSchedule", "NoExecute", "PreferNoSchedule"))
	devices := d.maybe(0.5, "nvidia.com/gpu: 2") + d.maybe(0.5, "example.com/dongle: 3") + d.maybe(0.5, "hugepages-2Mi: 8Mi")
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}, spec: {taints: [%s], %s},
status: {allocatable: {cpu: %d, memory: %dGi, pods: %d, ephemeral-storage: 10Gi, %s: 1000, %s}}}`,
		nodeName(i), labels, taints, d.maybe(0.1, "unschedulable: true"), 2+d.IntN(8), 4+d.IntN(12), 8+d.IntN(20), ticket(i), devices)
}

// volume returns a PersistentVolume, and its claim in default.
func (d dice) volume(i int) string {
	zones := fmt.Sprintf("{required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: %s}]}]}}", zoneKey, d.some(d.zone))
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk-%d, labels: {%s}}, spec: {capacity: {storage: 1Gi}, accessModes: [%s],
csi: {driver: ebs.csi.aws.com, volumeHandle: vol-%[1]d}, claimRef: {namespace: default, name: disk-%[1]d}, %[4]s}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk-%[1]d, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
spec: {accessModes: [%[3]s], resources: {requests: {storage: 1Gi}}, volumeName: disk-%[1]d}}`,
		i, d.maybe(0.2, "%s: %s", zoneKey, d.pick("a", "a__b")), d.pick("ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"), d.maybe(0.5, "nodeAffinity: %s", zones))
}

// pod returns a pod with more limits for its first container, and more fields for its spec.
func (d dice) pod(name, namespace, limits, spec string) string {
	limits += d.maybe(0.05, "nvidia.com/gpu: 1") + d.maybe(0.05, "example.com/dongle: 2") + d.maybe(0.05, "hugepages-2Mi: 4Mi")
	hostNetwork := d.maybe(0.05, "hostNetwork: true")
	containers := d.container("main", limits, "") + ", " + d.maybe(0.2, "%s", d.container("second", "", ""))
	inits := d.maybe(0.1, "%s", d.container("sidecar", "", "restartPolicy: Always")) + d.maybe(0.15, "%s", d.container("init", "", ""))
	affinity := d.maybe(0.2, "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: %s}}", d.some(d.nodeTerm)) +
		d.maybe(0.2, "podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: %s}", d.some(d.podTerm))
	if d.IntN(8) == 0 {
		affinity += "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " + d.some(d.podTerm) + "}"
	} else {
		affinity += d.maybe(0.1, "podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: %s}]}", d.podTerm())
	}
	spreads := d.maybe(0.3, "%s", d.spread(zoneKey)) + d.maybe(0.15, "%s", d.spread("kubernetes.io/hostname")) + d.maybe(0.1, "%s", d.spread("rack"))
	optional := hostNetwork + d.maybe(0.1, "nodeSelector: {%s: %s}", zoneKey, d.zone()) + d.maybe(0.5, "tolerations: %s", d.some(d.toleration)) +
		d.maybe(0.08, "runtimeClassName: heavy") + d.maybe(0.05, "resources: {requests: {cpu: 3}}")
	if namespace == "default" {
		first := d.IntN(volumeCount + 1) // the last does not exist
		claim := func(i int) string {
			return fmt.Sprintf("{name: v%d, persistentVolumeClaim: {claimName: disk-%[1]d}}", i)
		}
		optional += d.maybe(0.3, "volumes: [%s, %s]", claim(first), d.maybe(0.3, "%s", claim((first+1)%volumeCount)))
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: %s, %s}},
spec: {containers: [%s], initContainers: [%s], affinity: {%s}, topologySpreadConstraints: [%s], %s %s}}`,
		name, namespace, d.app(), d.maybe(0.7, "version: %s", d.pick("v1", "v2")), containers, inits, affinity, spreads, optional, spec)
}

func (d dice) container(name, limits, more string) string {
	port := 80 + d.IntN(2)
	ports := d.maybe(0.12, "ports: [{containerPort: %d, hostPort: %[1]d, protocol: %s, %s}]", port, d.pick("TCP", "TCP", "UDP"), d.maybe(0.4, "hostIP: 127.0.0.%d", 1+d.IntN(2)))
	requests := d.maybe(0.8, "cpu: %s", d.pick("0", "50m", "100m", "250m", "1")) + d.maybe(0.1, "ephemeral-storage: 4Gi")
	return fmt.Sprintf("{name: %s, image: none, resources: {requests: {memory: %s, %s}, limits: {%s}}, %s %s}",
		name, d.pick("0", "64Mi", "256Mi", "500M", "3Gi"), requests, limits, ports, more)
}

func (d dice) toleration() string {
	return d.pick("{operator: Exists}", "{key: team, operator: Exists}", "{key: team, value: x}", "{key: team, value: z, effect: NoSchedule}",
		"{key: node.kubernetes.io/unschedulable, operator: Exists}", "{operator: Exists, effect: NoExecute}")
}

func (d dice) nodeTerm() string {
	if d.IntN(8) == 0 {
		return fmt.Sprintf("{matchFields: [{key: metadata.name, operator: %s, values: [%s]}]}", d.pick("In", "NotIn"), nodeName(d.IntN(nodeCount)))
	}
	return "{matchExpressions: " + d.some(func() string {
		return d.pick(
			fmt.Sprintf("{key: %s, operator: %s, values: %s}", zoneKey, d.pick("In", "NotIn"), d.some(d.zone)),
			fmt.Sprintf("{key: tier, operator: %s, values: ['%d']}", d.pick("Gt", "Lt"), d.IntN(4)),
			fmt.Sprintf("{key: rack, operator: %s}", d.pick("Exists", "Exists", "DoesNotExist")),
		)
	}) + "}"
}

// selector returns a labelSelector, and perhaps the keys that narrow it.
func (d dice) selector(keys ...string) string {
	if d.IntN(25) == 0 {
		return "" // it selects nothing
	}
	selector := d.pick("{matchLabels: {app: "+d.app()+"}}", "{matchLabels: {app: "+d.app()+"}}", "{matchLabels: {app: "+d.app()+"}}", d.pick("{}", "{matchLabels: {app: absent}}"),
		fmt.Sprintf("{matchExpressions: [{key: app, operator: %s, values: %s}]}", d.pick("In", "In", "NotIn"), d.some(d.app)))
	return "labelSelector: " + selector + ", " + d.maybe(0.2, "%s: [version]", d.pick(keys...))
}

func (d dice) podTerm() string {
	where := d.maybe(0.15, "namespaces: [%s]", d.pick(namespaces...)) + d.maybe(0.15, "namespaceSelector: %s", d.pick("{}", "{matchLabels: {colour: blue}}"))
	return fmt.Sprintf("{topologyKey: %s, %s %s}", d.pick(zoneKey, "rack", "kubernetes.io/hostname", "kubernetes.io/hostname"), d.selector("matchLabelKeys", "mismatchLabelKeys"), where)
}

func (d dice) spread(key string) string {
	policy := "whenUnsatisfiable: " + d.pick("ScheduleAnyway, ", "DoNotSchedule, ", "DoNotSchedule, ", "DoNotSchedule, minDomains: "+d.pick("2", "4")+", ")
	policy += d.maybe(0.3, "nodeAffinityPolicy: %s", d.pick("Honor", "Ignore")) + d.maybe(0.3, "nodeTaintsPolicy: %s", d.pick("Honor", "Ignore"))
	return fmt.Sprintf("{topologyKey: %s, maxSkew: %s, %s %s}", key, d.pick("1", "1", "2"), policy, d.selector("matchLabelKeys"))
}
