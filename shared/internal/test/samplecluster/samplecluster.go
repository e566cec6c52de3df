// Package samplecluster makes up a cluster under Karpenter, and dumps it as kubectl would. Its objects are as large as real ones.
package samplecluster

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const region = "us-east-1"

// created is long enough ago that no machine counts as young.
var created = metav1.NewTime(time.Date(2025, time.June, 1, 0, 0, 0, 0, time.UTC))

// machineType has what a Node of the type has for pods, in millicores and MiB.
type machineType struct {
	name              string
	cpu, memory, pods int
}

var machineTypes = []machineType{
	{"m5.2xlarge", 7910, 29317, 58}, {"m5.4xlarge", 15890, 57691, 234}, {"c5.4xlarge", 15890, 27381, 234}, {"r5.2xlarge", 7910, 59568, 58},
}

// node is one that is being filled.
type node struct {
	machineType
	name, zone string
	// free is what may still be requested.
	free machineType
	apps map[*app]bool
}

// dumper writes the items of a List.
type dumper struct {
	out    *bufio.Writer
	random *rand.Rand
	format Format
	items  int
	nodes  []*node
	// open holds, for each zone, the Nodes that still take pods.
	open [3][]*node
}

// Format is how kubectl lays a List out.
type Format struct {
	head, separator, tail string
	item                  func(object any) string
}

// The formats. API objects always encode.
var (
	JSON = Format{
		head: "{\n    \"apiVersion\": \"v1\",\n    \"items\": [", separator: ",",
		tail: "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n",
		item: func(object any) string {
			const indent = "        "
			text, _ := json.MarshalIndent(object, indent, "    ")
			return "\n" + indent + string(text)
		},
	}
	YAML = Format{
		head: "apiVersion: v1\nitems:\n", tail: "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
		item: func(object any) string {
			text, _ := yaml.Marshal([]any{object})
			return string(text)
		},
	}
)

// Write dumps a cluster of about some pods, DaemonSets' included. Its Nodes are between half full and full, as after a busy day.
func Write(w io.Writer, format Format, pods int, seed uint64) error {
	d := &dumper{out: bufio.NewWriter(w), format: format, random: rand.New(rand.NewPCG(seed, 0))}
	d.print(format.head)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{"kube-system", "monitoring"}, namespaces...)))) {
		d.add(&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for i, placed := 0, 0; placed+len(d.nodes)*len(agents) < pods; i++ {
		a := newApp(d.random, i)
		var nodes []*node
		for replica := range a.replicas {
			nodes = append(nodes, d.place(a, (i+replica)%len(d.open)))
		}
		d.addPods(a, nodes)
		d.add(a.deployment())
		d.add(a.budget())
		placed += a.replicas
	}
	for _, a := range agents {
		d.add(a.daemonSet())
		d.addPods(a, d.nodes)
	}
	d.add(json.RawMessage(nodePool))
	d.add(json.RawMessage(nodeClass))
	d.print(format.tail)
	return d.out.Flush()
}

func (d *dumper) add(object any) { d.addItem(d.format.item(object)) }

func (d *dumper) addItem(text string) {
	if d.items++; d.items > 1 {
		d.print(d.format.separator)
	}
	d.print(text)
}

// addPods adds one of an app's on each of some Nodes. It encodes only one, as that is slow.
func (d *dumper) addPods(a *app, nodes []*node) {
	text := d.format.item(a.pod("REPLICA", "NODE"))
	for replica, n := range nodes {
		d.addItem(strings.Replace(strings.Replace(text, "REPLICA", fmt.Sprintf("%05d", replica), 1), "NODE", n.name, 1))
	}
}

// print leaves an error to Flush.
func (d *dumper) print(text string) { _, _ = d.out.WriteString(text) }

// place puts a pod on one of a zone's last few Nodes, or on a new one.
func (d *dumper) place(a *app, zone int) *node {
	const mostOpen = 4
	open := d.open[zone]
	for _, i := range d.random.Perm(len(open)) {
		if n := open[i]; n.free.cpu >= a.cpu && n.free.memory >= a.memory && n.free.pods > 0 && (!a.apart || !n.apps[a]) {
			n.free.cpu, n.free.memory, n.free.pods, n.apps[a] = n.free.cpu-a.cpu, n.free.memory-a.memory, n.free.pods-1, true
			return n
		}
	}
	d.open[zone] = append(open[max(len(open)+1-mostOpen, 0):], d.newNode(zone))
	return d.place(a, zone)
}

func (d *dumper) newNode(zone int) *node {
	t, i, percent := machineTypes[d.random.IntN(len(machineTypes))], len(d.nodes), 50+d.random.IntN(42)
	n := &node{
		machineType: t, name: fmt.Sprintf("ip-10-%d-%d-%d.ec2.internal", zone, i/200, 10+i%200), zone: region + string(rune('a'+zone)),
		free: machineType{cpu: t.cpu * percent / 100, memory: t.memory * percent / 100, pods: t.pods - len(agents)}, apps: map[*app]bool{},
	}
	d.nodes = append(d.nodes, n)
	d.add(n.object(i))
	return n
}

func amounts(millicores, mib int) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(millicores, "m")), "memory": resource.MustParse(fmt.Sprint(mib, "Mi"))}
}

func (n *node) object(index int) *corev1.Node {
	o := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: n.name, CreationTimestamp: created, Labels: map[string]string{
		corev1.LabelHostname: n.name, corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux", corev1.LabelInstanceTypeStable: n.machineType.name,
		corev1.LabelTopologyRegion: region, corev1.LabelTopologyZone: n.zone,
		"karpenter.sh/nodepool": "general", "karpenter.sh/capacity-type": "on-demand", "karpenter.k8s.aws/ec2nodeclass": "default",
	}}}
	o.Spec.ProviderID = fmt.Sprintf("aws:///%s/i-%017x", n.zone, index)
	o.Status.Allocatable = amounts(n.cpu, n.memory)
	o.Status.Allocatable["pods"], o.Status.Allocatable["ephemeral-storage"] = resource.MustParse(fmt.Sprint(n.pods)), resource.MustParse("17Gi")
	o.Status.Capacity = o.Status.Allocatable
	o.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: created}}
	for i := range 40 {
		o.Status.Images = append(o.Status.Images, corev1.ContainerImage{Names: []string{imageID(i), fmt.Sprint("registry.example/image:", i)}, SizeBytes: 1 << 27})
	}
	return o
}

const nodePool = `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general", "uid": "1"}, "spec": {
	"disruption": {"budgets": [{"nodes": "10%"}], "consolidateAfter": "1m", "consolidationPolicy": "WhenEmptyOrUnderutilized"},
	"template": {"spec": {"expireAfter": "720h", "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}, "requirements": [
		{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}, {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
		{"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["c5", "m5", "r5"]}]}}}}`

// Secret is in every pod's environment, and in the class's user data.
const Secret = "hunter2"

const nodeClass = `{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default", "uid": "2"}, "spec": {
	"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "userData": "#!/bin/sh\necho ` + Secret + `\n",
	"subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sample"}}], "securityGroupSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sample"}}]}}`
