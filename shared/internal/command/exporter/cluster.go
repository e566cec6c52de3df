package exporter

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// placeLabels are on the series of a Node, and of its pods. placeOf gives their values.
var placeLabels = []string{"nodepool", "zone", "arch", "capacity_type", "instance_type", "managed"}

func placeOf(labels map[string]string) []string {
	pool := cmp.Or(labels[api.LabelNodePool], labels[requirement.NodePool])
	return []string{
		pool, labels[corev1.LabelTopologyZone], labels[corev1.LabelArchStable], labels[requirement.CapacityType],
		labels[corev1.LabelInstanceTypeStable], strconv.FormatBool(pool != ""),
	}
}

func nodeGauge(name, help string) metric {
	return gauge(name, help, slices.Concat([]string{"resource_type", "node_name", "os"}, placeLabels)...)
}

var (
	allocatable    = nodeGauge("karpenter_nodes_allocatable", "What a Node has for pods.")
	podRequests    = nodeGauge("karpenter_nodes_total_pod_requests", "What a Node's pods request, those of DaemonSets included.")
	podLimits      = nodeGauge("karpenter_nodes_total_pod_limits", "The limits of a Node's pods, those of DaemonSets included.")
	daemonRequests = nodeGauge("karpenter_nodes_total_daemon_requests", "What a Node's DaemonSet pods request.")
	daemonLimits   = nodeGauge("karpenter_nodes_total_daemon_limits", "The limits of a Node's DaemonSet pods.")
	nodeCount      = gauge("karpenter_cluster_state_node_count", "The cluster's Nodes.")
	podState       = gauge("karpenter_pods_state", "One for each pod.", slices.Concat([]string{"name", "namespace", "node", "phase", "scheduled", "ready"}, placeLabels)...)
	podStartups    = prometheus.NewDesc("karpenter_pods_startup_duration_seconds", "From a pod's creation until it is first ready.", nil, nil)

	clusterReadable = gauge("fleetwright_cluster_readable", "Whether this exporter can read the cluster's Nodes and pods.")
)

// cluster keeps what the metrics need of Nodes and pods. It is a kube.Store.
type cluster struct {
	nodes    map[string]*node
	pods     map[types.NamespacedName]*pod
	startups *startups
}

func newCluster(s *startups) *cluster {
	return &cluster{nodes: map[string]*node{}, pods: map[types.NamespacedName]*pod{}, startups: s}
}

type node struct {
	os          string
	place       []string
	allocatable amounts
}

type pod struct {
	uid                   types.UID
	name, namespace, node string
	phase                 corev1.PodPhase
	ready, daemon         bool
	requests, limits      amounts
}

// amounts is a list, since a map for each pod would be most of the exporter's memory.
type amounts []amount

type amount struct {
	resource corev1.ResourceName
	value    float64
}

func amountsOf(list corev1.ResourceList) amounts {
	all := make(amounts, 0, len(list))
	for name, quantity := range list {
		all = append(all, amount{name, quantity.AsFloat64Slow()})
	}
	return all
}

func (c *cluster) Set(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		c.nodes[o.Name] = &node{o.Labels[corev1.LabelOSStable], placeOf(o.Labels), amountsOf(o.Status.Allocatable)}
	case *corev1.Pod:
		owner, options := metav1.GetControllerOfNoCopy(o), resourcehelper.PodResourcesOptions{UseStatusResources: true}
		c.pods[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}] = &pod{
			uid: o.UID, name: o.Name, namespace: o.Namespace, node: o.Spec.NodeName, phase: o.Status.Phase,
			ready: !readySince(o).IsZero(), daemon: owner != nil && owner.Kind == "DaemonSet",
			requests: amountsOf(resourcehelper.PodRequests(o, options)), limits: amountsOf(resourcehelper.PodLimits(o, options)),
		}
		c.startups.note(o)
	}
}

func (c *cluster) Delete(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		delete(c.nodes, o.Name)
	case *corev1.Pod:
		delete(c.pods, types.NamespacedName{Namespace: o.Namespace, Name: o.Name})
	}
}

func (*cluster) Err() error { return nil }

func (e *Exporter) gatherCluster(ctx context.Context, s *samples, name string) error {
	if e.view == nil {
		client, err := e.connect(ctx, name)
		if err != nil {
			return err
		}
		e.view = kube.NewView(client, newCluster(&e.startups), kube.Nodes, kube.Pods)
	}
	if err := e.view.Sync(ctx, ""); err != nil {
		e.view = nil // its endpoint may have changed
		return err
	}
	s.addCluster(e.view.Store, time.Now())
	return nil
}

func (s *samples) addCluster(c *cluster, now time.Time) {
	s.addNodes(c)
	nowhere := &node{place: placeOf(nil)}
	for _, p := range c.pods {
		own := []string{p.name, p.namespace, p.node, string(p.phase), strconv.FormatBool(p.node != ""), strconv.FormatBool(p.ready)}
		s.add(podState, 1, append(own, cmp.Or(c.nodes[p.node], nowhere).place...)...)
	}
	*s = append(*s, c.startups.summary(c, now))
}

// load is what some of a Node's pods take of it.
type load struct {
	requests, limits map[corev1.ResourceName]float64
}

// newLoad has zeros, so that a sum with a Node that has no such pods is not empty.
func newLoad() load {
	zeros := map[corev1.ResourceName]float64{corev1.ResourceCPU: 0, corev1.ResourceMemory: 0, corev1.ResourcePods: 0}
	return load{zeros, maps.Clone(zeros)}
}

func (l load) add(p *pod) {
	for _, a := range p.requests {
		l.requests[a.resource] += a.value
	}
	for _, a := range p.limits {
		l.limits[a.resource] += a.value
	}
	l.requests[corev1.ResourcePods]++
	l.limits[corev1.ResourcePods]++
}

func (s *samples) addNodes(c *cluster) {
	running := map[string][]*pod{}
	for _, p := range c.pods {
		if p.phase != corev1.PodSucceeded && p.phase != corev1.PodFailed {
			running[p.node] = append(running[p.node], p)
		}
	}
	for name, n := range c.nodes {
		all, daemons := newLoad(), newLoad()
		for _, p := range running[name] {
			if all.add(p); p.daemon {
				daemons.add(p)
			}
		}
		has := map[corev1.ResourceName]float64{}
		for _, a := range n.allocatable {
			has[a.resource] = a.value
		}
		for m, values := range map[metric]map[corev1.ResourceName]float64{
			allocatable: has, podRequests: all.requests, podLimits: all.limits, daemonRequests: daemons.requests, daemonLimits: daemons.limits,
		} {
			byType := map[string]float64{} // two resources can have one spelling, and a repeated series would fail the scrape
			for resource, value := range values {
				byType[resourceType(string(resource))] += value
			}
			for resource, value := range byType {
				s.add(m, math.Round(value*1000)/1000, append([]string{resource, name, n.os}, n.place...)...)
			}
		}
	}
	s.add(nodeCount, float64(len(c.nodes)))
}
