package podsim

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/fixture"
)

const taintDisrupted = "karpenter.sh/disrupted"

// Machine is a claim, and its Node once it has booted. The Node has the claim's name.
type Machine struct {
	*state.NodeClaim
	Pods []*Pod

	node     *corev1.Node
	free     size
	stranded []*Pod
	// move is the one that ends the machine. reclaimed is when EC2 takes it.
	move      *move
	reclaimed time.Time
}

// Type returns the machine's instance type.
func (m *Machine) Type() string { return m.Labels[requirement.InstanceType] }

// work returns the pods other than DaemonSets'.
func (m *Machine) work() []*Pod {
	return slices.DeleteFunc(slices.Clone(m.Pods), func(p *Pod) bool { return p.app.kind == "DaemonSet" })
}

// ownTaints returns the pool's.
func (m *Machine) ownTaints() (taints []corev1.Taint) {
	for _, t := range m.Spec.Taints {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return taints
}

func (w *World) nodes() []*Machine {
	return slices.DeleteFunc(slices.Clone(w.Machines), func(m *Machine) bool { return m.node == nil })
}

// SchedulingInput returns what the product schedules from.
func (w *World) SchedulingInput() scheduling.Input {
	in := scheduling.Input{Cluster: w.Cluster, Leaving: map[string]bool{}}
	for _, m := range w.Machines {
		if m.Joining() {
			in.Machines = append(in.Machines, scheduling.MachineOf(m.NodeClaim))
		} else if m.move != nil || !m.Active() {
			in.Leaving[m.ID] = true
		}
	}
	return in
}

// Schedule lets the apps and kube-scheduler act, and returns the product's plan without carrying it out.
func (w *World) Schedule() scheduling.Plan {
	w.scaleApps()
	w.runScheduler()
	return scheduling.Schedule(w.Planner, w.Txn, w.SchedulingInput())
}

func (w *World) provision() {
	plan := scheduling.Schedule(w.Planner, w.Txn, w.SchedulingInput())
	for _, m := range w.nodes() {
		if m.Joining() {
			w.growShare(m, plan.Placed)
		}
	}
	for _, d := range plan.Demands {
		w.Launch(d, "")
	}
}

// growShare adds to a closed Node's share the pods that a plan has put in its spare room, which kube-scheduler cannot use.
func (w *World) growShare(m *Machine, placed []scheduling.Placement) {
	share := w.Cluster.NodeOf(m.ID).Shapes()
	for _, where := range placed {
		if where.Machine == m.ID {
			share[where.Pod.Shape]++
		}
	}
	for shape, count := range m.Workloads {
		share[shape] = max(share[shape], count)
	}
	m.Workloads = share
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
	w.Launches += len(machines)
	w.Touch()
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

func (w *World) followMachines() {
	for _, m := range w.Machines {
		if m.node == nil && m.Active() && w.Now.Sub(m.Launched) >= bootTime {
			w.register(m)
		}
	}
	for _, m := range w.Machines {
		switch {
		case !m.Active():
			w.drain(m)
		case m.node != nil && m.Joining():
			w.bindShare(m)
			if !slices.ContainsFunc(w.moves, func(mv *move) bool { return mv.id == m.Move }) {
				w.open(m)
			}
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
		w.startDaemon(a, m)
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
	w.Touch()
}

// bindShare binds what the product says to, and fails the test for a pod that may not go there.
func (w *World) bindShare(m *Machine) {
	pending := map[string]*Pod{}
	for _, p := range w.Pending() {
		pending[p.Name] = p
	}
	if len(pending) == 0 {
		return
	}
	for _, chosen := range scheduling.Bindable(w.Cluster, w.Cluster.NodeOf(m.ID), m.Workloads, w.SchedulingInput().Machines) {
		p := pending[chosen.Name]
		if why := w.objection(p, m); why != "" {
			w.t.Fatalf("%s is bound to %s, a %s, but %s", p.Name, m.ID, m.Type(), why)
		}
		w.bind(p, m)
	}
}

func (w *World) open(m *Machine) {
	node := m.Node
	node.Opened = w.Now
	w.SetNode(m.NodeClaim, node)
	w.Commit()
	w.setTaint(m, "")
}

// Interrupt gives a machine EC2's warning of two minutes.
func (w *World) Interrupt(m *Machine) {
	if m.Active() {
		m.reclaimed = w.Now.Add(2 * time.Minute)
		w.Interruptions++
		w.end(m, state.SpotInterrupted)
	}
}

func (w *World) end(m *Machine, reason state.TerminationReason) {
	w.Drain(m.NodeClaim, reason, "")
	w.Commit()
	w.Touch()
	if m.node != nil {
		w.setTaint(m, taintDisrupted)
	}
}

// drain evicts the pods that may be, and terminates the machine once there are none.
func (w *World) drain(m *Machine) {
	for _, p := range m.work() {
		a := p.app
		if p.Annotations["karpenter.sh/do-not-disrupt"] == "true" || a.MaxUnavailable != nil && w.Unavailable(a) >= *a.MaxUnavailable {
			continue
		}
		w.DeletePod(p)
		if m.move != nil {
			w.Evictions++
			a.Evictions++
		}
	}
	if len(m.work()) > 0 && (m.reclaimed.IsZero() || w.Now.Before(m.reclaimed)) {
		return
	}
	for _, p := range slices.Concat(m.Pods, m.stranded) {
		w.DeletePod(p)
	}
	if m.node != nil {
		w.Cluster.Delete(m.node)
	}
	w.Observe(fixture.Lookup(m.NodeClaim), compute.Instance{State: compute.Terminated})
	w.Commit()
	w.Machines = without(w.Machines, m)
	w.Touch()
}
