package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// EKS's labels.
const (
	labelComputeType  = "eks.amazonaws.com/compute-type"
	labelCapacityType = "eks.amazonaws.com/capacityType"
)

// machine is a Node with its pods. Its claim's ID is the Node's name. It is never changed once the simulations have begun, so they can share it.
type machine struct {
	claim *state.NodeClaim
	node  *corev1.Node
	pods  []*scheduling.Pod
	// planned is set for one that we would launch.
	planned bool
}

// priceNodes returns the Nodes that have a price, and reports the others.
func (a *auditor) priceNodes() (machines []*machine) {
	for _, n := range a.cluster.Nodes() {
		pods := slices.DeleteFunc(n.Pods(), func(p *scheduling.Pod) bool { return p.DeletionTimestamp != nil && !p.Reschedulable() })
		labels := canonicalLabels(n.Labels)
		switch list, why := a.listPrice(labels); {
		case labels[labelComputeType] == "fargate":
			for _, p := range pods {
				a.report.Fargate = append(a.report.Fargate, p.Namespace+"/"+p.Name)
			}
		case why != "":
			a.report.Unpriced = append(a.report.Unpriced, Unpriced{n.Name, len(pods), why})
		default:
			machines = append(machines, &machine{claim: a.claimOf(n, labels, list), node: settledNode(n.Node), pods: pods})
		}
	}
	slices.Sort(a.report.Fargate)
	return machines
}

// canonicalLabels adds the labels that a claim has, from their older names and from those of EKS's node groups.
func canonicalLabels(node map[string]string) requirement.Labels {
	labels := requirement.Labels{}
	for key, value := range node {
		labels[requirement.Canonical(key)] = value
	}
	maps.Copy(labels, node)
	capacity := compute.OnDemand
	if node[labelCapacityType] == "SPOT" || strings.EqualFold(node["node.kubernetes.io/lifecycle"], "spot") {
		capacity = compute.Spot
	}
	labels[requirement.CapacityType] = cmp.Or(node[requirement.CapacityType], string(capacity))
	return labels
}

// listPrice returns that of a Node, or why it has none.
func (a *auditor) listPrice(labels requirement.Labels) (_ price.List, why string) {
	name, zone, capacity := labels[requirement.InstanceType], labels[requirement.Zone], compute.CapacityType(labels[requirement.CapacityType])
	i, found := a.Catalog.Index(name)
	switch {
	case name == "":
		return 0, "it has no label " + requirement.InstanceType
	case zone == "":
		return 0, "it has no label " + requirement.Zone
	case !found:
		return 0, fmt.Sprintf("EC2 lists no type %s in %s", name, a.Region)
	case capacity == compute.Reserved:
		return 0, ""
	}
	list := a.Catalog.Types[i].OnDemand
	if capacity == compute.Spot {
		list = a.Catalog.Types[i].Spot[zone]
	}
	if list == 0 {
		return 0, fmt.Sprintf("AWS lists no %s price for %s in %s", capacity, name, zone)
	}
	return price.List(list), ""
}

// claimOf returns a claim that has no pool yet.
func (a *auditor) claimOf(n *scheduling.Node, labels requirement.Labels, list price.List) *state.NodeClaim {
	var capacity resources.Vector
	for name, amount := range n.Status.Capacity {
		if r, known := resources.Named(string(name)); known && r == resources.CPU {
			capacity[r] = amount.MilliValue()
		} else if known {
			capacity[r] = amount.Value()
		}
	}
	joined := n.CreationTimestamp.Time
	if joined.IsZero() || joined.After(a.Now) {
		joined = a.Now
	}
	return &state.NodeClaim{
		ID: n.Name, Phase: api.ClaimReady, ClaimTemplate: state.ClaimTemplate{Labels: labels}, Size: state.Size(capacity, list), Allocatable: n.Allocatable(),
		Launched: joined, Running: joined, Ready: joined, Node: state.NodeStatus{Name: n.Name, Initialized: joined, Opened: joined},
	}
}

// settledNode returns a copy that no drain is under way on, since its end is ours to decide again. Its instance ID is its name.
func settledNode(n *corev1.Node) *corev1.Node {
	settled := *n
	settled.DeletionTimestamp, settled.Spec.ProviderID = nil, "aws:///"+n.Name
	settled.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == scheduling.TaintDisrupted || t.Key == api.TaintUnbound
	})
	return &settled
}

func (a *auditor) typeOf(m *machine) *instancetype.Info {
	i, _ := a.Catalog.Index(m.claim.Labels[requirement.InstanceType]) // or it would have had no price
	return &a.Catalog.Types[i]
}

func (m *machine) isAutoMode() bool { return m.claim.Labels[labelComputeType] == "auto" }

// isKarpenters is also true under a version of it whose objects cannot be read.
func (m *machine) isKarpenters() bool {
	return !m.isAutoMode() && cmp.Or(m.claim.Labels[requirement.NodePool], m.claim.Labels["karpenter.sh/provisioner-name"]) != ""
}

func (m *machine) requests() (total resources.Vector) {
	for _, p := range m.pods {
		total = total.Plus(p.Requests())
	}
	return total
}

// use returns the share of a resource that the machine's pods request.
func (m *machine) use(r resources.Name) float64 {
	return float64(m.requests()[r]) / float64(max(m.claim.Allocatable[r], 1))
}

func (m *machine) listPrice() float64 { return float64(m.claim.ListPrice()) }

// workload is the object that a user would edit to change a pod.
type workload struct{ kind, namespace, name string }

func workloadOf(p *scheduling.Pod) workload {
	if len(p.OwnerReferences) == 0 {
		return workload{"Pod", p.Namespace, p.Name}
	}
	owner := p.OwnerReferences[0]
	if name, ok := strings.CutSuffix(owner.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return workload{"Deployment", p.Namespace, name}
	}
	return workload{owner.Kind, p.Namespace, owner.Name}
}

func (w workload) qualifiedName() string { return w.namespace + "/" + w.name }
func (w workload) String() string        { return w.kind + " " + w.qualifiedName() }
