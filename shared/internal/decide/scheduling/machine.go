package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Machine is one of ours that is launching, or whose Node is not yet open to kube-scheduler.
type Machine struct {
	// InstanceID is empty for a launch in flight. Labels then holds only what all its candidates share, and Allocatable the least.
	Name, InstanceID, Pool string
	Labels                 map[string]string
	// Taints leaves out those that go once the Node has started.
	Taints      []api.Taint
	Allocatable resources.Vector
	Extended    resources.Extended
	// Class is that which it was launched from.
	Class state.Hash
	// Planned counts, by Shape, the pods that the machine was launched for.
	Planned map[string]int
	// OnlyPlanned is set if the rest of its room is kept for other pods.
	OnlyPlanned bool
	// Initialized is set once it has started, so that a taint on its Node can no longer be expected to go.
	Initialized bool
	// DrainBegan is set for the replacement of a move that drains. A pod that was pending before then is no successor, and must not take one's room.
	DrainBegan time.Time
}

// isMeantFor reports whether a pod of a planned shape may be one that the machine was launched for. Kubernetes gives times in whole seconds.
func (m *Machine) isMeantFor(p *Pod) bool {
	return p.Spec.NodeName != "" || !p.CreationTimestamp.Time.Before(m.DrainBegan.Truncate(time.Second))
}

// MachineOf returns a claim's machine.
func MachineOf(c *state.NodeClaim) Machine {
	return Machine{
		Name: c.ID, InstanceID: c.ID, Pool: c.Pool, Labels: c.Labels, Taints: c.Spec.Taints, Allocatable: c.Allocatable, Extended: c.Extended,
		Planned: c.Workloads, Class: c.ClassHash, Initialized: !c.Node.Initialized.IsZero(),
	}
}

// MachinesOf returns the machines that a launch may still add. Those that have a claim are left out.
func MachinesOf(l *state.Launch) []Machine {
	count := l.Call.Count
	if l.Result != nil {
		count = len(l.Result.Instances)
	}
	if l.IsClosed() || len(l.Candidates) == 0 {
		return nil
	}
	var shared requirement.Labels
	least, extended := l.Candidates[0].Allocatable, l.Candidates[0].Extended
	for _, c := range l.Candidates {
		least, extended = least.Min(c.Allocatable), extended.Min(c.Extended)
		for _, o := range c.Offerings {
			labels := overlay(c.Labels, requirement.Labels{requirement.Zone: o.Zone, requirement.ZoneID: o.ZoneID})
			if shared == nil {
				shared = labels
			}
			maps.DeleteFunc(shared, func(key, value string) bool { return labels[key] != value })
		}
	}
	template := &l.ClaimTemplate
	each := Machine{Pool: template.Pool, Labels: overlay(template.Labels, shared), Taints: template.Spec.Taints, Allocatable: least, Extended: extended, Class: template.ClassHash}
	var machines []Machine
	for i := l.Recorded; i < count; i++ {
		each.Name, each.Planned = fmt.Sprintf("%s/%d", l.ID, i), l.ShareOf(i)
		machines = append(machines, each)
	}
	return machines
}

// hostOfMachine returns a machine as it will be once it has started. What its Node says, if it has one, comes first.
func (c *Cluster) hostOfMachine(m *Machine, joining map[string]string) host {
	h := host{labelled: labelled(m.Name, overlay(m.Labels, joining)), taints: taintsOf(m.Taints), extended: m.Extended, machine: m, undecided: m.InstanceID == ""}
	h.free = c.allocatableOf(m.Class, m.Labels[api.LabelImageID], m.Labels[requirement.InstanceType], m.Allocatable)
	if n := c.NodeOf(m.InstanceID); n != nil {
		h.node = n
		h.labelled = labelled(n.Name, overlay(m.Labels, joining, n.Labels))
		h.labelled.Spec.Unschedulable = n.Spec.Unschedulable
		if m.Initialized {
			h.taints = hostOf(n).taints
		}
		for name, amount := range n.allocatable {
			if amount > 0 { // a device reads zero until its plugin runs
				h.free[name] = amount
			}
		}
		h.free, h.extended = h.free.Minus(n.residents.requests), overlay(m.Extended, n.extended)
	}
	c.expect(&h, c.daemonSetsFor(&h))
	if m.OnlyPlanned {
		var lacking resources.Vector
		for key := range m.Planned {
			if s := c.shapes.byKey[key]; s != nil {
				lacking = lacking.Plus(s.requests.Times(h.lacks(m.Planned, s)))
			}
		}
		h.free = h.free.Min(lacking)
	}
	return h
}

// labelled returns a Node with the labels that a machine's will have.
func labelled(name string, labels map[string]string) *corev1.Node {
	all := overlay(requirement.Labels{corev1.LabelHostname: name}, requirement.WithAliases(labels))
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}}
}

func taintsOf(taints []api.Taint) []corev1.Taint {
	var converted []corev1.Taint
	for _, t := range taints {
		converted = append(converted, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return slices.DeleteFunc(converted, func(t corev1.Taint) bool { return t.Key == api.TaintUnbound || t.Key == "karpenter.sh/unregistered" })
}

// lacks returns how many planned pods of a shape the host still lacks. A terminating pod may be left
// from an earlier Node of the same name, since EC2 reuses addresses, and so is not one of them.
func (h *host) lacks(plannedPods map[string]int, s *shape) int {
	return max(plannedPods[s.key]-s.bound[h.labelled.Name].withoutTerminating(), 0)
}
