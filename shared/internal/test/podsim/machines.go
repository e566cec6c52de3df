package podsim

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/disruption/simulation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const taintDisrupted = "karpenter.sh/disrupted"

// Machine is a claim, and its Node once it has booted. The Node has the claim's name.
type Machine struct {
	*state.NodeClaim

	node *corev1.Node
	free size
	// moving is set once a move is ending the machine.
	moving bool
}

// Type returns the machine's instance type.
func (m *Machine) Type() string { return m.Labels[requirement.InstanceType] }

// ownTaints returns the pool's.
func (m *Machine) ownTaints() (taints []corev1.Taint) {
	for _, t := range m.Spec.Taints {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return taints
}

// SchedulingInput returns what the product schedules from.
func (w *World) SchedulingInput() scheduling.Input {
	in := scheduling.Input{Cluster: w.Cluster, Leaving: map[string]bool{}}
	for _, m := range w.Machines {
		if m.Joining() {
			in.Machines = append(in.Machines, scheduling.MachineOf(m.NodeClaim))
		} else if m.moving || !m.Active() {
			in.Leaving[m.ID] = true
		}
	}
	return in
}

// DisruptionInput returns what the product decides on moves from.
func (w *World) DisruptionInput() disruption.Input {
	in := simulation.Input{Cluster: w.Cluster, Machines: w.SchedulingInput().Machines, Moves: w.Moves}
	for _, m := range w.Machines {
		in.Claims = append(in.Claims, m.NodeClaim)
	}
	sim := simulation.New(w.Planner, w.Txn, in)
	input := sim.Disruption()
	input.Consolidate = consolidation.Method(sim)
	return input
}

// Decide returns the product's moves.
func (w *World) Decide() disruption.Plan { return disruption.Decide(w.Txn, w.DisruptionInput()) }

// Start shows a move as under way: its machines are tainted, and its replacements are booting.
func (w *World) Start(c disruption.Command) {
	c.Apply(w.Txn, func() string { return w.newName("move") })
	w.Moves = append(w.Moves, c.Move)
	for _, m := range w.Machines {
		if slices.Contains(c.Claims, m.ID) {
			m.moving = true
			w.setTaint(m, taintDisrupted)
		}
	}
	for _, d := range c.Demands {
		w.Launch(d, c.ID)
	}
}

// LaunchPlanned adds the machines that Schedule asks for, as booting.
func (w *World) LaunchPlanned() {
	for _, d := range w.Schedule().Demands {
		w.Launch(d, "")
	}
}

// Populate adds the machines that Schedule asks for, as open Nodes that carry the pods that it has planned for them.
func (w *World) Populate() {
	w.LaunchPlanned()
	w.JoinAll()
	planned := map[string]string{}
	for _, where := range w.Schedule().Placed {
		planned[where.Pod.Name] = where.Machine
	}
	for _, m := range w.Machines {
		for _, a := range w.Apps {
			for _, p := range a.Pods {
				if planned[p.Name] == m.ID {
					w.bind(p, m)
				}
			}
		}
		if m.Joining() {
			w.open(m)
		}
	}
}

// Launch makes one call for a demand, which EC2 fills at its cheapest offering.
func (w *World) Launch(d provisioning.Demand, move string) (machines []*Machine) {
	w.t.Helper()
	l, why := w.Planner.Next(w.Txn, d)
	if l != nil {
		l.ClaimTemplate.Move = move
	}
	for _, c := range w.Fill(l, why) {
		if !c.Active() {
			w.t.Fatalf("%s is ended as soon as it is launched: %s", c.ID, c.Termination.Message)
		}
		machines = append(machines, &Machine{NodeClaim: c})
	}
	w.Machines = append(w.Machines, machines...)
	return machines
}

// AddNode adds a machine for pods that is open at once.
func (w *World) AddNode(pool, instanceType, zone string) *Machine {
	w.t.Helper()
	m := w.Launch(provisioning.Demand{
		Pool: pool, Owner: state.OwnedByPods, Count: 1, Allocations: []state.Allocation{{Count: 1}}, Exotic: true,
		Requirements: []api.Requirement{
			{Key: requirement.InstanceType, Operator: api.In, Values: []string{instanceType}}, {Key: requirement.Zone, Operator: api.In, Values: []string{zone}},
		},
	}, "")[0]
	w.register(m)
	w.open(m)
	return m
}

// JoinAll gives every machine its Node at once.
func (w *World) JoinAll() {
	for _, m := range w.Machines {
		if m.node == nil {
			w.register(m)
		}
	}
}

// register adds an initialized Node, with our taint and its DaemonSets' pods.
func (w *World) register(m *Machine) {
	amount := func(n resources.Name) resource.Quantity {
		return *resource.NewQuantity(m.Allocatable[n], resource.DecimalSI)
	}
	m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.ID, Labels: maps.Clone(m.Labels)}}
	m.node.Labels[corev1.LabelHostname], m.node.Spec.ProviderID = m.ID, "aws:///"+m.Zone()+"/"+m.ID
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	m.node.Status.Allocatable = corev1.ResourceList{
		"cpu": *resource.NewMilliQuantity(m.Allocatable[resources.CPU], resource.DecimalSI), "memory": amount(resources.Memory),
		"pods": amount(resources.Pods), "nvidia.com/gpu": amount(resources.NvidiaGPU),
	}
	m.free = sizeOf(m.node.Status.Allocatable)
	w.setTaint(m, api.TaintUnbound)
	for _, a := range w.daemons {
		w.addDaemon(a, m)
	}
	w.SetNode(m.NodeClaim, state.NodeStatus{Name: m.ID, Initialized: w.Now})
	w.Commit()
}

// setTaint gives a Node one taint besides its pool's, or with no key none.
func (w *World) setTaint(m *Machine, key string) {
	w.EditNode(m, func(n *corev1.Node) {
		n.Spec.Taints = m.ownTaints()
		if key != "" {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	})
}

// EditNode changes a machine's Node.
func (w *World) EditNode(m *Machine, edit func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	edit(m.node)
	w.Cluster.Set(m.node)
}

func (w *World) open(m *Machine) {
	node := m.Node
	node.Opened = w.Now
	w.SetNode(m.NodeClaim, node)
	w.Commit()
	w.setTaint(m, "")
}

// Interrupt shows a machine as draining after a spot warning.
func (w *World) Interrupt(m *Machine) {
	w.Drain(m.NodeClaim, state.SpotInterrupted, "")
	w.Commit()
	if m.node != nil {
		w.setTaint(m, taintDisrupted)
	}
}
